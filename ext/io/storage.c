#include "io/storage.h"

#include <assert.h>

#include "base/bounds.h"

enum {
  BLOCKS_BYTES = MIB,
  INFLATED_BYTES = 8 * MIB,
  INFLATERS_BYTES = 4 * MIB,
  PANELS_BYTES = 32 * MIB
};

void storage_init(Storage *storage, Workers *workers) {
  *storage = (Storage){.workers = workers, .extent_lock = PTHREAD_MUTEX_INITIALIZER};
  cache_init(&storage->blocks, BLOCKS_BYTES, workers);
  cache_init(&storage->inflated, INFLATED_BYTES, workers);
  cache_init(&storage->inflaters, INFLATERS_BYTES, workers);
  cache_init(&storage->panels, PANELS_BYTES, workers);
  local_store_init(&storage->local, workers, &storage->permissions);
}

void storage_destroy(Storage *storage) {
  local_store_destroy(&storage->local);
  permissions_free(&storage->permissions);
  pthread_mutex_destroy(&storage->extent_lock);
  cache_destroy(&storage->blocks);
  cache_destroy(&storage->inflated);
  cache_destroy(&storage->inflaters);
  cache_destroy(&storage->panels);
}

void storage_add_store(Storage *storage, Store *store) {
  assert(storage->n_stores < MAX_STORES);
  storage->stores[storage->n_stores++] = store;
}

Store *storage_store_for(Storage *storage, const char *path) {
  for (size_t i = 0; i < storage->n_stores; i++)
    if (text_starts(text_of(path), storage->stores[i]->scheme)) return storage->stores[i];
  return &storage->local.store;
}
