#include "read/read_ahead.h"

#include <assert.h>
#include <stdlib.h>

#include "read/stored_order.h"

enum {
  RESULT_ALIGNMENT = 64,
  LARGE_TENSOR_BYTES = 256 * KIB,
  FIRST_BATCH_BYTES = 4 * MIB,
  LARGEST_BATCH_BYTES = GIB,
  BATCH_GROWTH = 8,
  MOST_JOBS = 4096,
};

static size_t result_stride(const Reducer *reducer) {
  return (reducer->size / RESULT_ALIGNMENT + 1) * RESULT_ALIGNMENT;
}

static bool reserve(ReadAhead *ahead, const Reducer *reducer, size_t count, Error *error) {
  if (count <= ahead->capacity) return true;
  free(ahead->jobs);
  free(ahead->results);
  ahead->jobs = malloc(count * sizeof *ahead->jobs);
  ahead->results = aligned_alloc(RESULT_ALIGNMENT, count * result_stride(reducer));
  ahead->capacity = ahead->jobs && ahead->results ? count : 0;
  return ahead->capacity || fail_memory(error);
}

// Rows that were skipped show a filter at work, and it may reject the next ones too. So only a
// batch that was used to its end earns more than one row.
static uint64_t next_budget(const ReadAhead *ahead, size_t row) {
  bool was_all_used = ahead->count && ahead->n_used == ahead->count;
  if (!was_all_used || row != ahead->first + ahead->count) return 0;
  return min_u64(max_u64(ahead->bytes * BATCH_GROWTH, FIRST_BATCH_BYTES), LARGEST_BATCH_BYTES);
}

static bool awaits_shared_sum(const Tensor *tensor) {
  if (!tensor || tensor->n_pieces != 1 || !tensor->pieces->shares_sum) return false;
  return tensor->pieces->extent->verdict == VERDICT_UNKNOWN;
}

static StoredPlace place_of(const Job *job) {
  return job->tensors[0] ? stored_place_of(job->tensors[0]) : (StoredPlace){.file = ""};
}

// Results are laid out in the order of the rows.
static int compare_rows(const void *first, const void *second) {
  const char *a = ((const Job *)first)->result, *b = ((const Job *)second)->result;
  return (a > b) - (a < b);
}

static int compare_places(const void *first, const void *second) {
  int order = stored_places_compare(place_of(first), place_of(second));
  return order ? order : compare_rows(first, second);
}

// Disks and servers are quickest from front to back, which need not be the order of the rows.
static bool try_in_stored_order(Job *jobs, size_t count, Error *error) {
  size_t n_in_order = 1;
  while (n_in_order < count && compare_places(&jobs[n_in_order - 1], &jobs[n_in_order]) < 0)
    n_in_order++;
  if (n_in_order == count) return jobs_try(jobs, count, error);
  qsort(jobs, count, sizeof *jobs, compare_places);
  bool ok = jobs_try(jobs, count, error);
  qsort(jobs, count, sizeof *jobs, compare_rows);
  return ok;
}

static bool start_batch(ReadAhead *ahead, const Reducer *reducer, size_t row, size_t end,
                        JobPlanner *plan, void *context, Error *error) {
  Job first = {.reducer = reducer};
  plan(context, row, &first);
  // Where one checksum covers all the tensors, the first row costs a pass over them all, which may
  // as well give their results.
  bool takes_all = awaits_shared_sum(first.tensors[0]) || awaits_shared_sum(first.tensors[1]);
  uint64_t budget = takes_all ? UINT64_MAX / 2 : next_budget(ahead, row);
  size_t most = budget ? min_u64(end - row, MOST_JOBS) : 1;
  ahead->first = row;
  ahead->count = ahead->n_used = ahead->bytes = 0;
  if (!reserve(ahead, reducer, most, error)) return false;
  while (ahead->count < most) {
    Job *job = &ahead->jobs[ahead->count];
    *job = (Job){reducer, .result = ahead->results + ahead->count * result_stride(reducer)};
    plan(context, row + ahead->count, job);
    ahead->count++;
    uint64_t size = job->tensors[0] ? job_bytes(job, job->tensors[0]->elements) : 0;
    ahead->bytes += size;
    // It ends after a large tensor if it can, as a V1 block does, so that no block is read twice.
    bool is_good_end = size >= LARGE_TENSOR_BYTES || ahead->bytes >= 2 * budget;
    if (ahead->bytes >= budget && is_good_end) break;
  }
  return ahead->count == 1 || try_in_stored_order(ahead->jobs, ahead->count, error);
}

// Rows with nothing to reduce are never asked for, and count as used.
static void note_use(ReadAhead *ahead, size_t index) {
  if (index == ahead->n_used) ahead->n_used++;
  while (ahead->n_used < ahead->count && !ahead->jobs[ahead->n_used].tensors[0]) ahead->n_used++;
}

const void *read_ahead(ReadAhead *ahead, const Reducer *reducer, size_t row, size_t end,
                       JobPlanner *plan, void *context, Error *error) {
  assert(row < end);
  bool is_planned = row >= ahead->first && row < ahead->first + ahead->count;
  if (!is_planned && !start_batch(ahead, reducer, row, end, plan, context, error)) return NULL;
  note_use(ahead, row - ahead->first);
  // A job that failed in its batch runs again by itself, to say why.
  Job *job = &ahead->jobs[row - ahead->first];
  assert(job->tensors[0]);
  return job->is_done || job_run(job, error) ? job->result : NULL;
}

void read_ahead_free(ReadAhead *ahead) {
  free(ahead->jobs);
  free(ahead->results);
  *ahead = (ReadAhead){0};
}
