#include "io/storage.h"

#include <assert.h>

#include "base/bounds.h"
#include "io/path.h"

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
  url_secrets_init(&storage->url_secrets);
  local_store_init(&storage->local, workers, &storage->permissions);
}

void storage_destroy(Storage *storage) {
  local_store_destroy(&storage->local);
  url_secrets_destroy(&storage->url_secrets);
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

const char *storage_take_path(Storage *storage, Arena *arena, Text typed, Error *error) {
  if (!is_url(typed)) return path_clean(arena, typed, error);
  const char *path = url_secrets_hide(&storage->url_secrets, arena, typed, error);
  if (!path) return NULL;
  if (storage->permissions.forbids_remote)
    misuse(error, "%s: this connection is restricted to local files, and reads no URL", path);
  else if (storage_store_for(storage, path) == &storage->local.store)
    misuse(error, "%s: of URLs, only hf://, s3://, gs://, https:// and http:// are read", path);
  else if (!permissions_allow_url(&storage->permissions, path))
    error_from_errno(error, ERRNO_RESTRICTED, "open it", path);
  else
    return path;
  return NULL;
}
