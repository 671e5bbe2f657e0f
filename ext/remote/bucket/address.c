#include "remote/bucket/address.h"

#include "io/path.h"

enum { MAX_BUCKET_NAME_BYTES = 255, MAX_HOST_LABEL_BYTES = 63 };

bool is_bucket_name(Text name) {
  for (size_t i = 0; i < name.size; i++) {
    char c = name.data[i];
    bool is_mark = c == '-' || c == '.' || c == '_';
    if (!is_letter(c) && !is_digit(c) && (i == 0 || !is_mark)) return false;
  }
  return name.size && name.size <= MAX_BUCKET_NAME_BYTES;
}

// AWS's certificates cover one label, so a name with a dot can't be in the host's.
static bool is_host_label(Text bucket) {
  for (size_t i = 0; i < bucket.size; i++) {
    char c = bucket.data[i];
    if (c == '.' || c == '_' || c != lower_case(c)) return false;
  }
  return bucket.size <= MAX_HOST_LABEL_BYTES && !text_ends(bucket, "-");
}

// Says whether the bucket's name has gone into the path.
static bool add_bucket(Buffer *url, const Bucket *bucket) {
  const BucketSettings *settings = &bucket->settings;
  Text name = bucket->name;
  bool is_in_path = true;
  if (settings->endpoint) {
    buffer_printf(url, "%s", settings->endpoint);
  } else if (settings->cloud == CLOUD_GOOGLE) {
    buffer_printf(url, "https://storage.googleapis.com");
  } else {
    is_in_path = !is_host_label(name);
    buffer_printf(url, "https://");
    if (!is_in_path) buffer_printf(url, "%.*s.", (int)name.size, name.data);
    bool is_in_china = text_starts(text_of(bucket->region.name), "cn-");
    buffer_printf(url, "s3.%s.amazonaws.com%s", bucket->region.name, is_in_china ? ".cn" : "");
  }
  if (is_in_path) buffer_printf(url, "/%.*s", (int)name.size, name.data);
  return is_in_path;
}

static const char *finish(Buffer *url, Arena *arena, Error *error) {
  const char *kept = buffer_ok(url, error) ? path_with(arena, buffer_text(url), "", error) : NULL;
  buffer_free(url);
  return kept;
}

const char *object_url(const Bucket *bucket, Text key, Arena *arena, Error *error) {
  Buffer url = {0};
  add_bucket(&url, bucket);
  buffer_add_byte(&url, '/');
  url_add_escaped(&url, key, "/");
  return finish(&url, arena, error);
}

const char *listing_url(const Bucket *bucket, ListingQuery query, Arena *arena, Error *error) {
  Buffer url = {0};
  bool has_path = add_bucket(&url, bucket);
  buffer_add_text(&url, has_path ? TEXT("?") : TEXT("/?"));
  if (query.token.data) {
    buffer_add_text(&url, TEXT("continuation-token="));
    url_add_escaped(&url, query.token, "");
    buffer_add_byte(&url, '&');
  }
  if (!query.is_deep) buffer_add_text(&url, TEXT("delimiter=%2F&"));
  buffer_add_text(&url, TEXT("encoding-type=url&list-type=2&prefix="));
  url_add_escaped(&url, query.prefix, "");
  return finish(&url, arena, error);
}
