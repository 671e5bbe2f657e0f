// The store of s3:// or gs:// paths: SCHEME://BUCKET/KEY, with the key spelt as it is.
#pragma once

#include "base/name_index.h"
#include "remote/bucket/address.h"
#include "remote/remote_store.h"

// The connection's thread changes it under the client's lock, under which any thread may read it.
typedef struct {
  RemoteStore remote;
  Cloud cloud;
  BucketSettings settings; // read again for each statement
  Arena settings_arena;
  // The buckets that turned out to be in another region than the settings'.
  NameIndex moved; // to places in `regions`
  LIST(CloudRegion) regions;
  Arena regions_arena;
} BucketStore;

void bucket_store_init(BucketStore *store, Cloud cloud, Segments *segments);
void bucket_store_destroy(BucketStore *store);
