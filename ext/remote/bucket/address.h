// Where a bucket's objects and listings are. Nothing here makes a request.
#pragma once

#include "remote/bucket/settings.h"

typedef struct {
  Text name;
  CloudRegion region;
  BucketSettings settings;
} Bucket;

typedef struct {
  Text prefix;
  Text token;   // no `data` for the first page
  bool is_deep; // all the keys that start so, and not just up to the next slash
} ListingQuery;

// Whether it may be put into a host's name or a path.
bool is_bucket_name(Text name);
// The queries are escaped and sorted as a signature needs them.
const char *object_url(const Bucket *bucket, Text key, Arena *arena, Error *error);
const char *listing_url(const Bucket *bucket, ListingQuery query, Arena *arena, Error *error);
