#include "io/extent.h"

#include <stdlib.h>

#include "base/bounds.h"
#include "io/compressed.h"
#include "io/summed_runs.h"

enum {
  CHUNK_BYTES = 256 * KIB,
  TASK_BYTES = 4 * MIB,
  SMALLEST_RUN = 4 * KIB, // shorter ones are cheaper to read again than to keep track of
  SMALL_EXTENT_BYTES = 16 * KIB,
  RANGES_AT_ONCE = 128,
};

// What an extent holds between its first partial read and its verdict.
typedef struct ExtentState {
  Extent *extent;
  LIST_ENTRY(ExtentState) link;
  bool is_rest_expected; // many tensors may share it
  SummedRuns summed;
  SummedRun room[];
} ExtentState;

static const Codec *codec_for(const Extent *extent) { return codec_of(extent->compression); }

static bool sums_stored_bytes(const Extent *extent) {
  return extent->compression && codec_for(extent)->sums_stored_bytes;
}

bool extent_is_sequential(const Extent *extent) {
  return extent->compression && codec_for(extent)->step;
}

void extent_release(Extent *extent) {
  if (!extent->state) return;
  LIST_REMOVE(extent->state, link);
  free(extent->state);
  extent->state = NULL;
}

void extent_release_all(File *file) {
  for (ExtentState *state = LIST_FIRST(&file->extent_states), *next; state; state = next) {
    next = LIST_NEXT(state, link);
    extent_release(state->extent);
  }
}

static bool mismatch(const Extent *extent, Error *error) {
  error_set(error, FAULT_CHECKSUM, "checksum mismatch in the %" PRIu64 " bytes at offset %" PRIu64,
            extent_stored_size(extent), extent->offset);
  return fail_within(error, "%s", file_label(extent->file));
}

static bool judge(Extent *extent, uint32_t sum, Error *error) {
  bool is_sound = checksums_agree(sum, extent->expected);
  extent->verdict = is_sound ? VERDICT_SOUND : VERDICT_DAMAGED;
  return is_sound || mismatch(extent, error);
}

static bool awaits_verdict(const Extent *extent) {
  return extent->checksum && extent->verdict == VERDICT_UNKNOWN;
}

// Under the storage's lock.
static bool add_run(Extent *extent, SummedRun run, Error *error) {
  if (!extent->state) {
    size_t capacity = runs_capacity(extent->size);
    ExtentState *state = allocate(sizeof *state + capacity * sizeof(SummedRun), error);
    if (!state) return false;
    state->extent = extent;
    state->is_rest_expected = false;
    state->summed = (SummedRuns){.runs = state->room, .capacity = capacity};
    LIST_INSERT_HEAD(&extent->file->extent_states, state, link);
    extent->state = state;
  }
  runs_add(&extent->state->summed, extent->checksum, run);
  return true;
}

// Sums bytes that have just been read, while they are in the cache.
static bool note_read(Extent *extent, ReadRange range, Error *error) {
  if (!awaits_verdict(extent) || sums_stored_bytes(extent)) return true;
  bool is_whole = range.size == extent->size;
  if (range.size < SMALLEST_RUN && !is_whole) return true;
  uint32_t sum = checksum_extend(extent->checksum, 0, range.out, range.size);
  if (is_whole) return judge(extent, sum, error);

  pthread_mutex_t *lock = &extent->file->storage->extent_lock;
  pthread_mutex_lock(lock);
  bool ok = add_run(extent, (SummedRun){range.offset, range.offset + range.size, sum}, error);
  pthread_mutex_unlock(lock);
  return ok;
}

static bool check_range(const Extent *extent, uint64_t offset, uint64_t size, Error *error) {
  return range_fits(offset, size, extent->size) ||
         fail_truncated(error, add_capped(offset, size), extent->size);
}

static bool read_stored(Extent *extent, uint64_t offset, size_t size, void *out, Error *error) {
  return file_read(extent->file, add_capped(extent->offset, offset), size, out, error);
}

bool extent_peek(Extent *extent, uint64_t offset, size_t size, void *out, Error *error) {
  if (!check_range(extent, offset, size, error)) return false;
  if (!extent->compression) return read_stored(extent, offset, size, out, error);
  CompressedRun run = {extent->file, codec_for(extent),    extent->offset, extent->stored_size,
                       extent->size, &extent->n_inflaters, extent->filters};
  if (compressed_read(&run, offset, size, out, error)) return true;
  // A checksum of the stored bytes tells damage from a writer's mistake.
  return sums_stored_bytes(extent) && extent_explain(extent, error);
}

// The rest of a small extent costs nothing more now, and would cost another request later.
static bool read_and_judge(Extent *extent, ReadRange range, Error *error) {
  char whole[SMALL_EXTENT_BYTES];
  if (!check_range(extent, range.offset, range.size, error)) return false;
  if (!extent_peek(extent, 0, extent->size, whole, error)) return false;
  memcpy(range.out, whole + range.offset, range.size);
  return note_read(extent, (ReadRange){0, extent->size, whole}, error);
}

bool extent_read(Extent *extent, uint64_t offset, size_t size, void *out, Error *error) {
  bool is_part_of_small = size && size < extent->size && extent->size <= SMALL_EXTENT_BYTES;
  if (is_part_of_small && awaits_verdict(extent))
    return read_and_judge(extent, (ReadRange){offset, size, out}, error);
  return extent_peek(extent, offset, size, out, error) &&
         note_read(extent, (ReadRange){offset, size, out}, error);
}

static bool read_stored_ranges(Extent *extent, const ReadRange *ranges, size_t count,
                               Error *error) {
  ReadRange in_file[RANGES_AT_ONCE];
  for (size_t i = 0; i < count; i++) {
    if (!check_range(extent, ranges[i].offset, ranges[i].size, error)) return false;
    in_file[i] = ranges[i];
    in_file[i].offset = add_capped(extent->offset, ranges[i].offset);
  }
  if (!file_read_ranges(extent->file, in_file, count, error)) return false;
  for (size_t i = 0; i < count; i++)
    if (!note_read(extent, ranges[i], error)) return false;
  return true;
}

bool extent_read_ranges(Extent *extent, const ReadRange *ranges, size_t count, Error *error) {
  size_t step = extent->compression ? 1 : RANGES_AT_ONCE;
  for (size_t at = 0; at < count; at += step) {
    const ReadRange *next = &ranges[at];
    bool ok = extent->compression
                  ? extent_read(extent, next->offset, next->size, next->out, error)
                  : read_stored_ranges(extent, next, min_u64(step, count - at), error);
    if (!ok) return false;
  }
  return true;
}

// A stretch that no read has covered, cut into tasks.
typedef struct {
  Extent *extent;
  uint64_t start, end, task_bytes;
  uint32_t sums[256];
} Gap;

static bool sum_part_of_gap(void *context, size_t task, unsigned worker, Error *error) {
  (void)worker;
  Gap *gap = context;
  Extent *extent = gap->extent;
  uint64_t start = gap->start + task * gap->task_bytes;
  uint64_t end = min_u64(start + gap->task_bytes, gap->end);
  char *chunk = allocate(min_u64(CHUNK_BYTES, end - start), error);
  bool ok = chunk;
  for (uint64_t at = start; ok && at < end; at += CHUNK_BYTES) {
    size_t size = min_u64(CHUNK_BYTES, end - at);
    ok = sums_stored_bytes(extent) ? read_stored(extent, at, size, chunk, error)
                                   : extent_peek(extent, at, size, chunk, error);
    if (ok) gap->sums[task] = checksum_extend(extent->checksum, gap->sums[task], chunk, size);
  }
  free(chunk);
  return ok;
}

// Reads from the end of the run as far as `end`, and makes that part of the run.
static bool extend_run(Extent *extent, SummedRun *run, uint64_t end, Error *error) {
  if (run->end == end) return true;
  Gap gap = {.extent = extent, .start = run->end, .end = end};
  gap.task_bytes = max_u64(TASK_BYTES, divide_up(end - gap.start, COUNT(gap.sums)));
  size_t n_tasks = divide_up(end - gap.start, gap.task_bytes);
  unsigned threads = extent_is_sequential(extent) ? 1 : MAX_THREADS;
  if (!workers_run(extent->file->storage->workers, threads, n_tasks, sum_part_of_gap, &gap, error))
    return false;
  for (size_t i = 0; i < n_tasks; i++) {
    SummedRun next = {run->end, min_u64(run->end + gap.task_bytes, end), gap.sums[i]};
    *run = runs_join(extent->checksum, *run, next);
  }
  return true;
}

static bool sum_the_rest(Extent *extent, Error *error) {
  SummedRun whole = {0};
  size_t n_runs = extent->state ? extent->state->summed.count : 0;
  for (size_t i = 0; i < n_runs; i++) {
    SummedRun run = extent->state->summed.runs[i];
    if (!extend_run(extent, &whole, run.start, error)) return false;
    whole = runs_join(extent->checksum, whole, run);
  }
  uint64_t size = sums_stored_bytes(extent) ? extent->stored_size : extent->size;
  return extend_run(extent, &whole, size, error) && judge(extent, whole.sum, error);
}

void extent_expect_rest(Extent *extent) {
  if (!awaits_verdict(extent) || extent->compression || !extent->state) return;
  if (extent->state->is_rest_expected) return;
  extent->state->is_rest_expected = true;
  const SummedRuns *summed = &extent->state->summed;
  uint64_t start = 0;
  for (size_t i = 0; i < summed->count; i++) {
    file_expect(extent->file, extent->offset + start, summed->runs[i].start - start);
    start = summed->runs[i].end;
  }
  file_expect(extent->file, extent->offset + start, extent->size - start);
}

bool extent_verify(Extent *extent, Error *error) {
  extent->n_inflaters = 0;
  if (extent->verdict == VERDICT_DAMAGED) return mismatch(extent, error);
  if (!file_holds(extent->file, extent->offset, extent_stored_size(extent), error)) return false;
  return !awaits_verdict(extent) || sum_the_rest(extent, error);
}

bool extent_explain(Extent *extent, Error *error) {
  Error verdict;
  if (!error_is_fatal(error) && !extent_verify(extent, &verdict)) *error = verdict;
  return false;
}
