#include "io/cache.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/arena.h"
#include "base/bounds.h"

// For each thread, the last few entries stay whatever the budget, for as long as they are in use.
// Otherwise two large blocks that are read side by side would push each other out at every step.
enum { KEPT_ENTRIES = 2, RECENT_USES = 16, MOST_EXTRA_BYTES = 512 * MIB };

void cache_init(Cache *cache, uint64_t budget_bytes, Workers *workers) {
  *cache =
      (Cache){.budget_bytes = budget_bytes, .workers = workers, .lock = PTHREAD_MUTEX_INITIALIZER};
  TAILQ_INIT(&cache->entries);
}

void cache_destroy(Cache *cache) {
  assert(TAILQ_EMPTY(&cache->entries));
  pthread_mutex_destroy(&cache->lock);
}

// The functions from here to cache_hold run under the lock.

static void remove_entry(Cache *cache, CacheEntry *entry) {
  assert(entry->holders == 0);
  LIST_REMOVE(entry, in_bucket);
  TAILQ_REMOVE(&cache->entries, entry, by_age);
  cache->bytes -= entry->bytes;
  cache->n_entries--;
  if (entry->value) entry->free_value(entry->value);
  pthread_mutex_destroy(&entry->making);
  free(entry);
}

static void make_room(Cache *cache) {
  uint64_t threads = cache->workers->threads;
  CacheEntry *entry = TAILQ_FIRST(&cache->entries);
  while (entry && cache->bytes > cache->budget_bytes + cache->extra_bytes) {
    bool is_in_use = cache->n_uses - entry->last_use < RECENT_USES * threads;
    if (is_in_use && cache->n_entries <= KEPT_ENTRIES * threads) return;
    CacheEntry *younger = TAILQ_NEXT(entry, by_age);
    if (entry->holders == 0) remove_entry(cache, entry);
    entry = younger;
  }
}

// The result is in its bucket, and not in the list by age.
static CacheEntry *find_or_add(Cache *cache, const CacheKey *key, Error *error) {
  size_t bucket = XXH3_64bits(key, sizeof *key) % CACHE_BUCKETS;
  CacheEntry *entry;
  LIST_FOREACH(entry, &cache->buckets[bucket], in_bucket) {
    if (memcmp(&entry->key, key, sizeof *key) != 0) continue;
    TAILQ_REMOVE(&cache->entries, entry, by_age);
    return entry;
  }
  entry = allocate(sizeof *entry, error);
  if (!entry) return NULL;
  *entry = (CacheEntry){.key = *key, .making = PTHREAD_MUTEX_INITIALIZER};
  LIST_INSERT_HEAD(&cache->buckets[bucket], entry, in_bucket);
  cache->n_entries++;
  return entry;
}

static CacheEntry *hold_entry(Cache *cache, const CacheKey *key, Error *error) {
  CacheEntry *entry = find_or_add(cache, key, error);
  if (!entry) return NULL;
  entry->holders++;
  entry->last_use = ++cache->n_uses;
  TAILQ_INSERT_TAIL(&cache->entries, entry, by_age);
  make_room(cache);
  return entry;
}

// If making it fails, the next to want it tries again, and so gets the error too.
static bool make_value(Cache *cache, CacheEntry *entry, CacheMaker *make, void *context,
                       Error *error) {
  size_t bytes = 0;
  void *value = make(context, &bytes, &entry->free_value, error);
  if (!value) return false;
  pthread_mutex_lock(&cache->lock);
  entry->value = value;
  entry->bytes = bytes + sizeof *entry;
  cache->bytes += entry->bytes;
  pthread_mutex_unlock(&cache->lock);
  return true;
}

CacheEntry *cache_hold(Cache *cache, const CacheKey *key, CacheMaker *make, void *context,
                       Error *error) {
  pthread_mutex_lock(&cache->lock);
  CacheEntry *entry = hold_entry(cache, key, error);
  bool is_made = entry && entry->value;
  pthread_mutex_unlock(&cache->lock);
  if (!entry || is_made) return entry;

  if (workers_lock(cache->workers, &entry->making, error)) {
    is_made = entry->value || make_value(cache, entry, make, context, error);
    pthread_mutex_unlock(&entry->making);
  }
  if (is_made) return entry;
  cache_let_go(cache, entry);
  return NULL;
}

void cache_let_go(Cache *cache, CacheEntry *entry) {
  pthread_mutex_lock(&cache->lock);
  entry->holders--;
  if (entry->holders == 0 && !entry->value) remove_entry(cache, entry);
  pthread_mutex_unlock(&cache->lock);
}

void cache_widen(Cache *cache, uint64_t bytes) {
  pthread_mutex_lock(&cache->lock);
  cache->extra_bytes = min_u64(cache->extra_bytes + bytes, MOST_EXTRA_BYTES);
  pthread_mutex_unlock(&cache->lock);
}

void cache_drop_file(Cache *cache, const void *file) {
  pthread_mutex_lock(&cache->lock);
  for (CacheEntry *entry = TAILQ_FIRST(&cache->entries), *next; entry; entry = next) {
    next = TAILQ_NEXT(entry, by_age);
    if (entry->key.file == file) remove_entry(cache, entry);
  }
  if (cache->n_entries == 0) cache->extra_bytes = 0;
  pthread_mutex_unlock(&cache->lock);
}
