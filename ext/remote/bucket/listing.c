// <ListBucketResult>
//   <Contents> <Key/> <Size/> <ETag/> <LastModified/> </Contents> ...
//   <CommonPrefixes> <Prefix/> </CommonPrefixes> ...
//   <IsTruncated/> <NextContinuationToken/> <EncodingType/>
// </ListBucketResult>, in any order.
#include "remote/bucket/listing.h"

#include <time.h>

#include "io/url.h"
#include "remote/bucket/xml.h"

typedef struct {
  Arena *arena;
  ListingPage *page;
  ListedKey object; // whose <Contents> has not ended yet
  bool has_size;
  bool is_listing, is_truncated, is_encoded;
} PageReader;

static int64_t seconds_of(const char *moment) {
  struct tm fields = {0};
  return strptime(moment, "%Y-%m-%dT%H:%M:%S", &fields) ? timegm(&fields) : 0;
}

static bool read_object(PageReader *reader, Text path, Text text, Error *error) {
  ListedKey *object = &reader->object;
  if (text_is(path, "/Key")) return arena_text(reader->arena, text, &object->key, error);
  if (text_is(path, "/ETag"))
    return arena_text(reader->arena, text_trim(text), &object->etag, error);
  if (text_is(path, "/Size")) {
    Text digits = text_trim(text);
    reader->has_size = text_take_number(&digits, &object->size) && digits.size == 0;
  } else if (text_is(path, "/LastModified")) {
    if (!arena_text(reader->arena, text_trim(text), &text, error)) return false;
    object->modified_seconds = seconds_of(text.data);
  } else if (path.size == 0) {
    if (!object->key.size || !reader->has_size)
      return malformed(error, "an object has no key, or no size");
    if (!APPEND(reader->arena, reader->page->keys, *object, error)) return false;
    *object = (ListedKey){0};
    reader->has_size = false;
  }
  return true;
}

static bool read_element(void *context, Text path, Text text, Error *error) {
  PageReader *reader = context;
  if (!text_take(&path, "/ListBucketResult")) return true;
  if (text_take(&path, "/Contents")) return read_object(reader, path, text, error);
  if (text_is(path, "/CommonPrefixes/Prefix")) {
    ListedKey prefix = {.is_prefix = true};
    return arena_text(reader->arena, text, &prefix.key, error) &&
           APPEND(reader->arena, reader->page->keys, prefix, error);
  }
  text = text_trim(text);
  if (text_is(path, "/NextContinuationToken") && text.size)
    return arena_text(reader->arena, text, &reader->page->next_token, error);
  if (text_is(path, "/IsTruncated")) reader->is_truncated = !text_equal_folded(text, TEXT("false"));
  if (text_is(path, "/EncodingType")) reader->is_encoded = text_is(text, "url");
  if (path.size == 0) reader->is_listing = true;
  return true;
}

static bool decode_key(Text *key, Arena *arena, Error *error) {
  char *spaced = arena_copy(arena, key->data, key->size + 1, error);
  if (!spaced) return false;
  for (char *plus = strchr(spaced, '+'); plus; plus = strchr(plus, '+')) *plus = ' ';
  return url_unescape(arena, (Text){spaced, key->size}, key, error);
}

bool listing_parse(Text document, Arena *arena, ListingPage *page, Error *error) {
  *page = (ListingPage){0};
  PageReader reader = {.arena = arena, .page = page};
  if (!xml_visit(document, read_element, &reader, error)) return false;
  if (!reader.is_listing) return malformed(error, "it is not a ListBucketResult");
  if (reader.is_truncated && !page->next_token.data)
    return malformed(error, "it is cut short, but has no NextContinuationToken");
  for (size_t i = 0; reader.is_encoded && i < page->keys.count; i++)
    if (!decode_key(&page->keys.items[i].key, arena, error)) return false;
  return true;
}
