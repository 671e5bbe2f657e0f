// A connection's stores of URLs. Setting them up loads nothing, and reads no setting.
#pragma once

#include "io/storage.h"
#include "remote/bucket/bucket_store.h"
#include "remote/hub_store.h"
#include "remote/web_store.h"

typedef struct {
  Client client;
  Segments segments;
  WebStore http, https;
  HubStore hub;
  BucketStore s3, gcs;
} Remote;

// Adds its stores to the storage. It must not be moved afterwards.
void remote_init(Remote *remote, Storage *storage);
// Every file has been closed.
void remote_destroy(Remote *remote);
