// A page of the answer to S3's ListObjectsV2, which GCS gives too.
#pragma once

#include "base/arena.h"

typedef struct {
  Text key; // that of a common prefix ends in a slash
  Text etag;
  uint64_t size;
  int64_t modified_seconds; // 0 if unknown
} ListedKey;

typedef struct {
  LIST(ListedKey) keys;
  Text next_token; // no `data` on the last page
} ListingPage;

bool listing_parse(Text document, Arena *arena, ListingPage *page, Error *error);
