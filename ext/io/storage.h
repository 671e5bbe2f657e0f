// What all the reading of one connection shares: its stores, its permissions and its threads.
#pragma once

#include "io/cache.h"
#include "io/local_store.h"
#include "io/url_secrets.h"

enum { MAX_STORES = 8 };

typedef struct {
  Workers *workers;
  Permissions permissions;
  UrlSecrets url_secrets;
  LocalStore local;
  Store *stores[MAX_STORES]; // borrowed; those with a scheme
  size_t n_stores;

  pthread_mutex_t extent_lock; // guards checksums in progress
  Cache blocks;                // of files, for short reads
  Cache inflated;              // chunks of compressed runs
  Cache inflaters;             // that are part of the way through one
  Cache panels;                // of matrices that are being multiplied
} Storage;

// Borrows the workers. It must not be moved afterwards.
void storage_init(Storage *storage, Workers *workers);
void storage_destroy(Storage *storage);
void storage_add_store(Storage *storage, Store *store);
Store *storage_store_for(Storage *storage, const char *path);
// The path for what was given in SQL, which alone may be a URL. It fails for a URL that no store
// takes, or that this connection may not read.
const char *storage_take_path(Storage *storage, Arena *arena, Text typed, Error *error);
