#include "io/storage.h"

#include <assert.h>

void storage_init(Storage *storage, Workers *workers) {
  *storage = (Storage){.workers = workers,
                       .extent_lock = PTHREAD_MUTEX_INITIALIZER,
                       .snappy_lock = PTHREAD_MUTEX_INITIALIZER};
  TAILQ_INIT(&storage->snappy_blocks);
  local_store_init(&storage->local, workers, &storage->permissions);
}

void storage_destroy(Storage *storage) {
  local_store_destroy(&storage->local);
  permissions_free(&storage->permissions);
  pthread_mutex_destroy(&storage->extent_lock);
  pthread_mutex_destroy(&storage->snappy_lock);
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
