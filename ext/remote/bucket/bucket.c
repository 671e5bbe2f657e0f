#include "remote/bucket/bucket.h"

#include <assert.h>

#include "base/bounds.h"
#include "remote/bucket/refusal.h"
#include "remote/libcurl.h"
#include "remote/url.h"

typedef struct {
  Text key; // of an object to ask about; with none, a page of the listing is asked for
  ListingQuery listing;
} Question;

static bool sign(const Bucket *bucket, Hop *hop, Arena *arena, Error *error) {
  const AccessKey *key = &bucket->settings.key;
  UrlParts url;
  if (!url_split(hop->url, &url)) return misuse(error, "the endpoint is not a valid URL");
  SignedParts parts = {hop->method, url.authority,       url.path,
                       url.query,   bucket->region.name, time(NULL)};
  Signature signature;
  if (!signature_make(key, &parts, arena, &signature, error)) return false;
  const char *token = key->session_token;
  if (token && !hop_add_secret(hop, "x-amz-security-token", text_of(token), error)) return false;
  // libcurl would leave a usual port out of Host, which must be just what was signed.
  return hop_add_header(hop, "Host", url.authority, error) &&
         hop_add_header(hop, "x-amz-content-sha256", TEXT(HASH_OF_NO_BODY), error) &&
         hop_add_header(hop, "x-amz-date", text_of(signature.date), error) &&
         hop_add_secret(hop, "Authorization", text_of(signature.authorization), error);
}

static bool add_headers(void *context, Hop *hop, Error *error) {
  const Bucket *bucket = context;
  const BucketSettings *settings = &bucket->settings;
  Arena arena = {0};
  bool ok = true;
  if (settings->key.id) {
    ok = sign(bucket, hop, &arena, error);
  } else if (settings->bearer_token) {
    const char *value = arena_printf(&arena, error, "Bearer %s", settings->bearer_token);
    ok = value && hop_add_secret(hop, "Authorization", text_of(value), error);
  }
  arena_free(&arena);
  return ok;
}

static void explain(void *context, const Response *response, Buffer *out) {
  const Bucket *bucket = context;
  Arena arena = {0};
  Refusal refusal;
  Error ignored;
  if (refusal_parse(response, &arena, &refusal, &ignored))
    refusal_explain(&refusal, response->status, &bucket->settings, out);
  else
    out->failed = true;
  arena_free(&arena);
}

Service bucket_service(Bucket *bucket) {
  return (Service){.add_headers = add_headers,
                   .explain = explain,
                   .context = bucket,
                   .ca_bundle = bucket->settings.ca_bundle};
}

static bool ask_once(Client *client, Bucket *bucket, Question question, Arena *arena,
                     Response *response, Error *error) {
  const char *url = question.key.size ? object_url(bucket, question.key, arena, error)
                                      : listing_url(bucket, question.listing, arena, error);
  // We make the other region's host ourselves, so that no server chooses who gets a signature.
  Request request = {.url = url,
                     .service = bucket_service(bucket),
                     .is_head = question.key.size > 0,
                     .keeps_redirects = true,
                     .max_body_bytes = MAX_BUCKET_PAGE_BYTES};
  return url && http_fetch(client, &request, response, error);
}

static bool has_moved(const Bucket *bucket, const Response *response, const Refusal *refusal) {
  bool may_have = response->status == HTTP_MOVED || response->status == HTTP_BAD_REQUEST ||
                  response->status == HTTP_TEMPORARY_REDIRECT;
  return may_have && refusal->region.name[0] &&
         strcmp(refusal->region.name, bucket->region.name) != 0;
}

static bool fail_refused(Bucket *bucket, Question question, const Response *response,
                         const Refusal *refusal, Error *error) {
  response_to_error(response, explain, bucket, error);
  // Bad credentials say nothing about this path, and must not be passed over as a denial may be.
  bool is_about_path = !refusal->code.size || text_is(refusal->code, "AccessDenied") ||
                       text_is(refusal->code, "NoSuchKey");
  // A folder with no keys has an empty listing, so a bare 404 comes from something in between.
  bool is_astray = !question.key.size && response->status == HTTP_NOT_FOUND && !refusal->code.size;
  if (!is_about_path || is_astray) error->system_error = 0;
  return false;
}

// Free the response in either case.
static bool ask(Client *client, Bucket *bucket, Question question, Arena *arena, Response *response,
                Error *error) {
  for (bool may_move = true;; may_move = false) {
    if (!ask_once(client, bucket, question, arena, response, error)) return false;
    if (response->status == HTTP_OK) return true;
    Refusal refusal;
    if (!refusal_parse(response, arena, &refusal, error)) return false;
    if (!may_move || !has_moved(bucket, response, &refusal))
      return fail_refused(bucket, question, response, &refusal, error);
    bucket->region = refusal.region;
    response_free(response);
  }
}

// A server's nonsense says nothing about the checkpoint, so it is no fault of one.
static bool read_page(const Response *response, Arena *arena, ListingPage *page, Error *error) {
  if (listing_parse(buffer_text(&response->body), arena, page, error)) return true;
  if (error->fault != FAULT_MALFORMED) return false;
  error->fault = FAULT_UNREADABLE;
  return fail_within(error, "the server's listing can't be read");
}

bool bucket_list(Client *client, Bucket *bucket, ListingQuery query, Arena *arena,
                 ListingPage *page, Error *error) {
  Response response = {0};
  bool ok = ask(client, bucket, (Question){.listing = query}, arena, &response, error);
  ok = ok && read_page(&response, arena, page, error);
  response_free(&response);
  return ok;
}

static bool read_head(const Response *response, Arena *arena, ListedKey *object, Error *error) {
  Text length = response_header(response, "Content-Length");
  if (!text_take_number(&length, &object->size) || length.size)
    return fail(error, FAULT_UNREADABLE,
                "the server gives no size for it, as for an object that is stored gzipped");
  Text date = response_header(response, "Last-Modified");
  if (date.size && !arena_text(arena, date, &date, error)) return false;
  time_t modified = date.size ? libcurl.getdate(date.data, NULL) : 0;
  if (modified > 0) object->modified_seconds = modified;
  Text etag = response_header(response, "ETag");
  return !etag.size || arena_text(arena, etag, &object->etag, error);
}

bool bucket_head(Client *client, Bucket *bucket, Text key, Arena *arena, ListedKey *object,
                 Error *error) {
  assert(key.size);
  *object = (ListedKey){.key = key};
  Response response = {0};
  bool ok = ask(client, bucket, (Question){.key = key}, arena, &response, error);
  ok = ok && read_head(&response, arena, object, error);
  response_free(&response);
  return ok;
}
