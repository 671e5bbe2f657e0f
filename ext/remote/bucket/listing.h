// A page of the answer to S3's ListObjectsV2, which GCS gives too.
#pragma once

#include "base/arena.h"

typedef struct {
  Text key;
  bool is_prefix; // of keys that are not listed themselves; it then ends in a slash
  Text etag;
  uint64_t size;
  int64_t modified_seconds; // 0 if unknown
} ListedKey;

typedef struct {
  LIST(ListedKey) keys;
  Text next_token; // no `data` on the last page
} ListingPage;

static inline bool key_has_prefix(Text key, Text prefix) {
  return key.size >= prefix.size && text_equal(text_head(key, prefix.size), prefix);
}

bool listing_parse(Text document, Arena *arena, ListingPage *page, Error *error);
