// Reading by position from compressed extents.
#include <snappy-c.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "base/arena.h"
#include "base/bounds.h"
#include "io/extent_state.h"
#include "io/scratch.h"

// Snappy can't stream, so blocks are inflated whole, and the latest few are kept.

enum { SNAPPY_CACHE_BYTES = 32 * MIB };

static void drop_block(Storage *storage, ExtentState *state) {
  TAILQ_REMOVE(&storage->snappy_blocks, state, snappy_link);
  storage->snappy_bytes -= state->extent->size;
  free(state->snappy_block);
  state->snappy_block = NULL;
}

static bool inflate_block(ExtentState *state, Error *error) {
  Extent *extent = state->extent;
  Storage *storage = extent->file->storage;
  while (!TAILQ_EMPTY(&storage->snappy_blocks) && storage->snappy_bytes > SNAPPY_CACHE_BYTES)
    drop_block(storage, TAILQ_FIRST(&storage->snappy_blocks));

  // The stored bytes end with the table's compression type, which the checksum covers too.
  size_t stored_size = extent->stored_size, size = extent->size;
  char *stored = allocate(stored_size, error), *block = NULL;
  bool ok =
      stored && file_read(extent->file, extent->offset, stored_size, stored, error) &&
      extent_judge(extent, checksum_extend(extent->checksum, 0, stored, stored_size), error) &&
      (block = allocate(size, error));
  if (ok && (snappy_uncompress(stored, stored_size - 1, block, &size) || size != extent->size))
    ok = malformed(error, "the Snappy block at offset %" PRIu64 " is corrupt", extent->offset);
  free(stored);
  if (!ok) {
    free(block);
    return false;
  }
  state->snappy_block = block;
  TAILQ_INSERT_TAIL(&storage->snappy_blocks, state, snappy_link);
  storage->snappy_bytes += size;
  return true;
}

static bool read_snappy(ExtentState *state, uint64_t offset, size_t size, void *out, Error *error) {
  Storage *storage = state->extent->file->storage;
  pthread_mutex_lock(&storage->snappy_lock);
  bool ok = state->snappy_block || inflate_block(state, error);
  if (ok && size) memcpy(out, state->snappy_block + offset, size);
  pthread_mutex_unlock(&storage->snappy_lock);
  return ok && workers_proceed(storage->workers, error);
}

// Deflate streams forwards only. Going back means starting again, so a member that is read in
// another order than its own is inflated once into a nameless temporary file.

enum { STEP_BYTES = 64 * KIB, REWINDS_BEFORE_SPILL = 3, SMALLEST_SPILL = MIB };

typedef struct Inflater {
  z_stream stream;
  uint64_t fetched, produced;
  unsigned char input[STEP_BYTES], skipped[STEP_BYTES];
} Inflater;

static void stop_inflater(ExtentState *state) {
  if (state->inflater) inflateEnd(&state->inflater->stream);
  free(state->inflater);
  state->inflater = NULL;
}

static bool start_inflater(ExtentState *state, Error *error) {
  stop_inflater(state);
  Inflater *inflater = allocate(sizeof *inflater, error);
  if (!inflater) return false;
  memset(inflater, 0, offsetof(Inflater, input));
  if (inflateInit2(&inflater->stream, -MAX_WBITS) != Z_OK) {
    free(inflater);
    return fail_memory(error);
  }
  state->inflater = inflater;
  return true;
}

// With no `out`, the bytes go to `skipped`.
static bool produce(Extent *extent, Inflater *inflater, uint64_t size, unsigned char *out,
                    Error *error) {
  z_stream *stream = &inflater->stream;
  for (uint64_t done = 0; done < size;) {
    size_t fetch =
        stream->avail_in ? 0 : min_u64(STEP_BYTES, extent->stored_size - inflater->fetched);
    if (fetch) {
      if (!file_read(extent->file, extent->offset + inflater->fetched, fetch, inflater->input,
                     error))
        return false;
      inflater->fetched += fetch;
      stream->next_in = inflater->input;
      stream->avail_in = (uInt)fetch;
    }
    uInt room = (uInt)min_u64(STEP_BYTES, size - done);
    stream->next_out = out ? out + done : inflater->skipped;
    stream->avail_out = room;
    int status = inflate(stream, Z_NO_FLUSH);
    done += room - stream->avail_out;
    inflater->produced += room - stream->avail_out;
    if (status == Z_MEM_ERROR) return fail_memory(error);
    if (status != Z_OK && !(status == Z_STREAM_END && done == size))
      return malformed(error, "the compressed data at offset %" PRIu64 " is corrupt or ends early",
                       extent->offset);
    if (!workers_proceed(extent->file->storage->workers, error)) return false;
  }
  return true;
}

static bool spill(ExtentState *state, Error *error) {
  Extent *extent = state->extent;
  int scratch = scratch_create(error);
  if (scratch < 0) return false;
  bool ok = start_inflater(state, error);
  for (uint64_t at = 0; ok && at < extent->size; at += STEP_BYTES) {
    size_t size = min_u64(extent->size - at, STEP_BYTES);
    ok = produce(extent, state->inflater, size, NULL, error) &&
         scratch_write(scratch, at, state->inflater->skipped, size, error);
  }
  stop_inflater(state);
  if (ok)
    state->spill = scratch;
  else
    close(scratch);
  return ok;
}

static bool read_deflate(ExtentState *state, uint64_t offset, size_t size, void *out,
                         Error *error) {
  Extent *extent = state->extent;
  if (state->spill < 0 && (!state->inflater || offset < state->inflater->produced)) {
    bool spills = state->rewinds++ > REWINDS_BEFORE_SPILL && extent->size >= SMALLEST_SPILL &&
                  !extent->file->memory;
    if (!(spills ? spill(state, error) : start_inflater(state, error))) return false;
  }
  if (state->spill >= 0)
    return scratch_read(state->spill, offset, size, out, error) &&
           workers_proceed(extent->file->storage->workers, error);
  Inflater *inflater = state->inflater;
  bool ok = produce(extent, inflater, offset - inflater->produced, NULL, error) &&
            produce(extent, inflater, size, out, error);
  if (!ok || inflater->produced == extent->size) stop_inflater(state);
  return ok;
}

bool decompress_read(Extent *extent, uint64_t offset, size_t size, void *out, Error *error) {
  ExtentState *state = extent_state(extent, error);
  if (!state) return false;
  if (extent->compression == COMPRESSION_SNAPPY)
    return read_snappy(state, offset, size, out, error);
  pthread_mutex_lock(&state->inflate_lock);
  bool ok = read_deflate(state, offset, size, out, error);
  pthread_mutex_unlock(&state->inflate_lock);
  return ok;
}

void decompress_release(ExtentState *state) {
  if (state->snappy_block) drop_block(state->extent->file->storage, state);
  stop_inflater(state);
  if (state->spill >= 0) close(state->spill);
}
