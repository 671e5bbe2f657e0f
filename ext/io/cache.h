// Things made from a file that threads share, and that can be made again: its blocks, inflated
// chunks of it, inflaters. Any thread may use a cache. An entry is made once, while only those who
// want that same entry wait.
#pragma once

#include <sys/queue.h>

#include "base/workers.h"

typedef struct {
  const void *file;
  uint64_t numbers[4]; // the user's own
} CacheKey;

typedef void CacheFreer(void *value);

typedef struct CacheEntry {
  CacheKey key;
  void *value; // it stays while the entry is held
  size_t bytes;
  CacheFreer *free_value;

  pthread_mutex_t making;
  unsigned holders;
  uint64_t last_use;
  LIST_ENTRY(CacheEntry) in_bucket;
  TAILQ_ENTRY(CacheEntry) by_age;
} CacheEntry;

enum { CACHE_BUCKETS = 256 };

typedef struct {
  uint64_t budget_bytes;
  Workers *workers;

  pthread_mutex_t lock; // guards all below, and the entries' holders and links
  uint64_t bytes, n_entries, n_uses;
  uint64_t extra_bytes; // beyond the budget
  LIST_HEAD(, CacheEntry) buckets[CACHE_BUCKETS];
  TAILQ_HEAD(, CacheEntry) entries; // least recently used first
} Cache;

// It must not be moved afterwards.
void cache_init(Cache *cache, uint64_t budget_bytes, Workers *workers);
void cache_destroy(Cache *cache);

// Returns the value, which takes `*bytes` of the budget; NULL on failure.
typedef void *CacheMaker(void *context, size_t *bytes, CacheFreer **free_value, Error *error);

// The caller lets go of the result.
CacheEntry *cache_hold(Cache *cache, const CacheKey *key, CacheMaker *make, void *context,
                       Error *error);
void cache_let_go(Cache *cache, CacheEntry *entry);
// Allows it that much more until it is next empty, for work that goes round more than fits.
void cache_widen(Cache *cache, uint64_t bytes);
// Frees the file's entries. None of them may be held.
void cache_drop_file(Cache *cache, const void *file);
