#include "io/extent.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/bounds.h"
#include "io/extent_state.h"

enum { CHUNK_BYTES = 256 * KIB, TASK_BYTES = 4 * MIB, SMALLEST_RUN = 4 * KIB };

ExtentState *extent_state(Extent *extent, Error *error) {
  Storage *storage = extent->file->storage;
  pthread_mutex_lock(&storage->extent_lock);
  if (!extent->state && (extent->state = allocate(sizeof(ExtentState), error))) {
    *extent->state =
        (ExtentState){.extent = extent, .inflate_lock = PTHREAD_MUTEX_INITIALIZER, .spill = -1};
    LIST_INSERT_HEAD(&extent->file->extent_states, extent->state, link);
  }
  ExtentState *state = extent->state;
  pthread_mutex_unlock(&storage->extent_lock);
  return state;
}

void extent_release(Extent *extent) {
  ExtentState *state = extent->state;
  if (!state) return;
  decompress_release(state);
  pthread_mutex_destroy(&state->inflate_lock);
  LIST_REMOVE(state, link);
  free(state);
  extent->state = NULL;
}

void extent_release_all(File *file) {
  for (ExtentState *state = LIST_FIRST(&file->extent_states), *next; state; state = next) {
    next = LIST_NEXT(state, link);
    extent_release(state->extent);
  }
}

static bool mismatch(const Extent *extent, Error *error) {
  uint64_t size = extent->compression ? extent->stored_size : extent->size;
  error_set(error, FAULT_CHECKSUM, "checksum mismatch in the %" PRIu64 " bytes at offset %" PRIu64,
            size, extent->offset);
  return fail_within(error, "%s", file_label(extent->file));
}

bool extent_judge(Extent *extent, uint32_t sum, Error *error) {
  bool is_sound = checksums_agree(sum, extent->expected);
  extent->verdict = is_sound ? VERDICT_SOUND : VERDICT_DAMAGED;
  return is_sound || mismatch(extent, error);
}

static SummedRun join_runs(Checksum kind, SummedRun first, SummedRun second) {
  return (SummedRun){first.start, second.end,
                     checksum_join(kind, first.sum, second.sum, second.end - second.start)};
}

// A run that overlaps another, or finds no room, is dropped: extent_verify reads what is missing.
static void insert_run(ExtentState *state, Checksum kind, SummedRun run) {
  SummedRun *runs = state->runs;
  size_t at = 0;
  while (at < state->n_runs && runs[at].end <= run.start) at++;
  if (at < state->n_runs && runs[at].start < run.end) return;
  size_t after = at;
  if (after < state->n_runs && runs[after].start == run.end)
    run = join_runs(kind, run, runs[after++]);
  if (at > 0 && runs[at - 1].end == run.start) run = join_runs(kind, runs[--at], run);
  if (at == after && state->n_runs == MAX_RUNS) return;
  memmove(&runs[at + 1], &runs[after], (state->n_runs - after) * sizeof *runs);
  runs[at] = run;
  state->n_runs = state->n_runs + 1 + at - after;
}

static bool needs_summing(const Extent *extent) {
  return extent->checksum && extent->verdict == VERDICT_UNKNOWN &&
         extent->compression != COMPRESSION_SNAPPY;
}

static bool note_read(Extent *extent, uint64_t offset, size_t size, const void *bytes,
                      Error *error) {
  if (size < SMALLEST_RUN && size < extent->size) return true;
  uint32_t sum = checksum_extend(extent->checksum, 0, bytes, size);
  if (size == extent->size) return extent_judge(extent, sum, error);
  ExtentState *state = extent_state(extent, error);
  if (!state) return false;
  pthread_mutex_lock(&extent->file->storage->extent_lock);
  insert_run(state, extent->checksum, (SummedRun){offset, offset + size, sum});
  pthread_mutex_unlock(&extent->file->storage->extent_lock);
  return true;
}

bool extent_peek(Extent *extent, uint64_t offset, size_t size, void *out, Error *error) {
  if (!range_fits(offset, size, extent->size))
    return fail_truncated(error, add_capped(offset, size), extent->size);
  if (extent->compression) return decompress_read(extent, offset, size, out, error);
  return file_read(extent->file, add_capped(extent->offset, offset), size, out, error);
}

bool extent_read(Extent *extent, uint64_t offset, size_t size, void *out, Error *error) {
  return extent_peek(extent, offset, size, out, error) &&
         (!needs_summing(extent) || note_read(extent, offset, size, out, error));
}

bool extent_read_ranges(Extent *extent, const ReadRange *ranges, size_t count, Error *error) {
  for (size_t i = 0; i < count; i++)
    if (!extent_read(extent, ranges[i].offset, ranges[i].size, ranges[i].out, error)) return false;
  return true;
}

bool extent_is_sequential(const Extent *extent) {
  return extent->compression == COMPRESSION_DEFLATE;
}

typedef struct {
  Extent *extent;
  uint64_t start, end, task_bytes;
  uint32_t sums[256];
} Gap;

static bool sum_part_of_gap(void *context, size_t task, unsigned worker, Error *error) {
  (void)worker;
  Gap *gap = context;
  uint64_t at = gap->start + task * gap->task_bytes, end = min_u64(at + gap->task_bytes, gap->end);
  char *chunk = allocate(min_u64(CHUNK_BYTES, end - at), error);
  bool ok = chunk;
  for (size_t size; ok && at < end; at += size) {
    size = min_u64(CHUNK_BYTES, end - at);
    ok = extent_peek(gap->extent, at, size, chunk, error);
    if (ok) gap->sums[task] = checksum_extend(gap->extent->checksum, gap->sums[task], chunk, size);
  }
  free(chunk);
  return ok;
}

static bool extend_run(Extent *extent, SummedRun *run, uint64_t end, Error *error) {
  if (run->end == end) return true;
  Gap gap = {.extent = extent, .start = run->end, .end = end};
  gap.task_bytes = max_u64(TASK_BYTES, divide_up(end - gap.start, COUNT(gap.sums)));
  size_t n_tasks = divide_up(end - gap.start, gap.task_bytes);
  unsigned threads = extent->compression ? 1 : MAX_THREADS;
  if (!workers_run(extent->file->storage->workers, threads, n_tasks, sum_part_of_gap, &gap, error))
    return false;
  for (size_t i = 0; i < n_tasks; i++) {
    SummedRun next = {run->end, min_u64(run->end + gap.task_bytes, end), gap.sums[i]};
    *run = join_runs(extent->checksum, *run, next);
  }
  return true;
}

static bool sum_the_rest(Extent *extent, Error *error) {
  SummedRun whole = {0};
  for (size_t i = 0; extent->state && i < extent->state->n_runs; i++) {
    SummedRun run = extent->state->runs[i];
    if (!extend_run(extent, &whole, run.start, error)) return false;
    whole = join_runs(extent->checksum, whole, run);
  }
  return extend_run(extent, &whole, extent->size, error) && extent_judge(extent, whole.sum, error);
}

bool extent_verify(Extent *extent, Error *error) {
  if (extent->verdict == VERDICT_DAMAGED) return mismatch(extent, error);
  // A Snappy block is verified as it is inflated.
  if (extent->compression == COMPRESSION_SNAPPY)
    return extent->verdict == VERDICT_SOUND || decompress_read(extent, 0, 0, NULL, error);
  uint64_t stored = extent->compression ? extent->stored_size : extent->size;
  return file_holds(extent->file, extent->offset, stored, error) &&
         (!needs_summing(extent) || sum_the_rest(extent, error));
}

bool extent_explain(Extent *extent, Error *error) {
  Error verdict;
  if (!error_is_fatal(error) && !extent_verify(extent, &verdict)) *error = verdict;
  return false;
}
