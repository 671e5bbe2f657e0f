#include "io/compressed.h"

#include <assert.h>
#include <stdlib.h>

#include "base/bounds.h"

// A stream's first chunk is short, since listing reads only a header from it.
enum { FIRST_CHUNK_BYTES = KIB, CHUNK_BYTES = 128 * KIB };

typedef struct {
  const CompressedRun *run;
  uint64_t start, end;
} InflatedChunk;

static InflatedChunk chunk_holding(const CompressedRun *run, uint64_t offset) {
  InflatedChunk chunk = {run, 0, run->size};
  if (!run->codec->step) return chunk;
  if (offset < FIRST_CHUNK_BYTES) {
    chunk.end = min_u64(FIRST_CHUNK_BYTES, run->size);
  } else {
    uint64_t aligned = offset - offset % CHUNK_BYTES;
    chunk.start = max_u64(aligned, FIRST_CHUNK_BYTES);
    chunk.end = min_u64(aligned + CHUNK_BYTES, run->size);
  }
  return chunk;
}

// A file may describe runs that overlap, so their sizes and filters are part of the key.
static CacheKey key_of(const CompressedRun *run, uint64_t start) {
  if (run->codec->is_filters) start = (uint64_t)run->filters.steps << 8 | run->filters.element_size;
  return (CacheKey){run->file, {run->offset, run->stored_size, run->size, start}};
}

static bool inflate_stored(const CompressedRun *run, Text stored, void *out, Error *error) {
  if (!run->codec->is_filters)
    return run->codec->inflate_whole(stored, out, run->size) || fail_corrupt(run, error);
  if (filters_undo(run->filters, stored, out, run->size, error)) return true;
  return !error_is_fatal(error) && fail_within(error, "the chunk at offset %" PRIu64, run->offset);
}

static bool inflate_whole(const CompressedRun *run, void *out, Error *error) {
  char *stored = allocate(run->stored_size, error);
  bool ok = stored && file_read(run->file, run->offset, run->stored_size, stored, error);
  ok = ok && inflate_stored(run, (Text){stored, run->stored_size}, out, error);
  free(stored);
  return ok;
}

static void free_inflater(void *inflater) { inflater_free(inflater); }

// A run whose inflater keeps being dropped is one of many that are read side by side. Starting each
// again at every step would take the square of the time, so the caches make room for it.
static void *make_inflater(void *context, size_t *bytes, CacheFreer **free_value, Error *error) {
  enum { ONE_TOO_MANY = 3 }; // listing it and reading it may each take one
  const CompressedRun *run = context;
  *free_value = free_inflater;
  Inflater *inflater = inflater_new(run, bytes, error);
  if (inflater && ++*run->n_inflaters == ONE_TOO_MANY) {
    Storage *storage = run->file->storage;
    cache_widen(&storage->inflaters, *bytes + sizeof(CacheEntry));
    // A read may lie across two chunks.
    cache_widen(&storage->inflated, min_u64(run->size, 2 * CHUNK_BYTES) + FIRST_CHUNK_BYTES);
  }
  return inflater;
}

static bool inflate_part(const InflatedChunk *chunk, void *out, Error *error) {
  CompressedRun run = *chunk->run;
  Cache *inflaters = &run.file->storage->inflaters;
  CacheKey key = key_of(&run, 0);
  CacheEntry *entry = cache_hold(inflaters, &key, make_inflater, &run, error);
  if (!entry) return false;
  bool ok = inflater_read(entry->value, chunk->start, chunk->end - chunk->start, out, error);
  cache_let_go(inflaters, entry);
  return ok;
}

static void *make_chunk(void *context, size_t *bytes, CacheFreer **free_value, Error *error) {
  const InflatedChunk *chunk = context;
  *bytes = chunk->end - chunk->start;
  *free_value = free;
  void *inflated = allocate(*bytes, error);
  if (!inflated) return NULL;
  bool is_whole = !chunk->run->codec->step;
  if (is_whole ? inflate_whole(chunk->run, inflated, error) : inflate_part(chunk, inflated, error))
    return inflated;
  free(inflated);
  return NULL;
}

// A stream that is wanted all at once, as a small chunk of an array is, has no use for the caches.
static bool inflate_directly(const CompressedRun *run, void *out, Error *error) {
  size_t bytes;
  Inflater *inflater = inflater_new(run, &bytes, error);
  if (!inflater) return false;
  bool ok = inflater_read(inflater, 0, run->size, out, error);
  inflater_free(inflater);
  return ok;
}

bool compressed_read(const CompressedRun *run, uint64_t offset, size_t size, void *out,
                     Error *error) {
  assert(range_fits(offset, size, run->size));
  if (run->codec->has_end_mark && size == run->size) return inflate_directly(run, out, error);
  if (run->codec->is_filters && size == run->size) return inflate_whole(run, out, error);
  Storage *storage = run->file->storage;
  file_note_cached_read(run->file);
  for (uint64_t at = offset, end = offset + size; at < end;) {
    InflatedChunk chunk = chunk_holding(run, at);
    CacheKey key = key_of(run, chunk.start);
    CacheEntry *entry = cache_hold(&storage->inflated, &key, make_chunk, &chunk, error);
    if (!entry) return false;
    size_t step = min_u64(end, chunk.end) - at;
    memcpy((char *)out + (at - offset), (char *)entry->value + (at - chunk.start), step);
    cache_let_go(&storage->inflated, entry);
    at += step;
  }
  return workers_proceed(storage->workers, error);
}
