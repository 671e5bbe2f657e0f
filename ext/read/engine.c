#include "read/engine.h"

#include <stdlib.h>

#include "read/read.h"

enum {
  CHUNKS_IN_SHARE = 8,
  MOST_SHARES = 4096,
  CACHE_LINE = 64,
  WORTH_A_THREAD_BYTES = MIB,
  TENSOR_COST_BYTES = 8 * KIB,
  LARGE_TENSOR_BYTES = 256 * KIB,
  FIRST_BATCH_BYTES = 4 * MIB,
  LARGEST_BATCH_BYTES = GIB,
  BATCH_GROWTH = 8,
  MOST_JOBS = 4096,
};

typedef struct {
  Job *job;
  uint64_t first, end, chunk;
  bool failed;
} Share;

typedef struct {
  Arena arena;
  LIST(Share) shares;
  char *partials;
  size_t result_size;
  unsigned threads;
  uint64_t bytes, buffer_bytes;
  char *buffers[MAX_THREADS];
  bool is_strict; // any error ends it
} Batch;

static size_t n_tensors(const Job *job) { return job->tensors[1] ? 2 : 1; }

static uint64_t padded_bytes(const Tensor *tensor, uint64_t elements) {
  return divide_up(dtype_bytes(tensor->dtype, elements), CACHE_LINE) * CACHE_LINE;
}

static uint64_t job_bytes(const Job *job, uint64_t elements) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < n_tensors(job); i++) bytes += padded_bytes(job->tensors[i], elements);
  return bytes;
}

static bool is_tolerated(const Batch *batch, const Error *error) {
  return !batch->is_strict && !error_is_fatal(error);
}

static bool add_shares(Batch *batch, Job *job, Error *error) {
  for (size_t i = 0; i < n_tensors(job); i++)
    if (!tensor_prepare(job->tensors[i], error)) return is_tolerated(batch, error);
  Pace pace = tensor_pace(job->tensors, n_tensors(job));
  uint64_t elements = job->tensors[0]->elements, first = 0;
  uint64_t chunks = max_u64(pace.threads == MAX_THREADS ? CHUNKS_IN_SHARE : 1,
                            elements / pace.chunk / MOST_SHARES);
  uint64_t step = pace.threads == 1 ? elements : chunks * pace.chunk;
  batch->threads = (unsigned)min_u64(batch->threads, max_u64(pace.threads, 2));
  batch->bytes += job_bytes(job, elements) + TENSOR_COST_BYTES;
  batch->buffer_bytes = max_u64(batch->buffer_bytes, job_bytes(job, min_u64(elements, pace.chunk)));
  do {
    Share share = {job, first, min_u64(first + step, elements), .chunk = pace.chunk};
    if (!APPEND(&batch->arena, batch->shares, share, error)) return false;
  } while ((first += step) < elements);
  return true;
}

static bool reduce_chunk(const Share *share, uint64_t first, char *buffer, unsigned worker,
                         void *partial, Error *error) {
  const Job *job = share->job;
  Chunk chunk = {job, .first = first, .count = min_u64(share->chunk, share->end - first),
                 .worker = worker};
  for (size_t i = 0; i < n_tensors(job); i++) {
    if (!tensor_read(job->tensors[i], first, chunk.count, buffer, error)) return false;
    chunk.elements[i] = buffer;
    buffer += padded_bytes(job->tensors[i], chunk.count);
  }
  return !job->reducer->add || job->reducer->add(partial, &chunk, error) ||
         blame_tensor(job->tensors[0], error);
}

static bool reduce_share(void *context, size_t task, unsigned worker, Error *error) {
  Batch *batch = context;
  Share *share = &batch->shares.items[task];
  if (!batch->buffers[worker] &&
      !(batch->buffers[worker] = aligned_alloc(CACHE_LINE, batch->buffer_bytes + CACHE_LINE)))
    return fail_memory(error);
  for (uint64_t at = share->first; at < share->end && !share->failed; at += share->chunk)
    share->failed = !reduce_chunk(share, at, batch->buffers[worker], worker,
                                  batch->partials + task * batch->result_size, error);
  return !share->failed || is_tolerated(batch, error);
}

static bool conclude(Batch *batch, Error *error) {
  bool failed = false;
  for (size_t i = 0; i < batch->shares.count; i++) {
    const Share *share = &batch->shares.items[i];
    Job *job = share->job;
    failed = share->failed || (failed && share->first);
    if (share->first == 0 && batch->result_size) memset(job->result, 0, batch->result_size);
    if (job->reducer->merge)
      job->reducer->merge(job->result, batch->partials + i * batch->result_size);
    if (share->end < job->tensors[0]->elements) continue;
    for (size_t side = 0; !failed && side < n_tensors(job); side++)
      if ((failed = !tensor_verify(job->tensors[side], VERIFY_READ, error)) &&
          !is_tolerated(batch, error))
        return false;
    job->is_done = !failed;
  }
  return true;
}

static bool run_batch(Workers *workers, Job *jobs, size_t count, bool is_strict, Error *error) {
  Batch batch = {
      .result_size = jobs->reducer->size, .threads = MAX_THREADS, .is_strict = is_strict};
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++)
    ok = !jobs[i].tensors[0] || add_shares(&batch, &jobs[i], error);
  unsigned threads = (unsigned)min_u64(batch.threads, batch.bytes / WORTH_A_THREAD_BYTES + 1);
  ok = ok &&
       (batch.partials = NEW(&batch.arena, char, batch.shares.count *batch.result_size, error)) &&
       workers_run(workers, threads, batch.shares.count, reduce_share, &batch, error) &&
       conclude(&batch, error);
  for (size_t i = 0; i < MAX_THREADS; i++) free(batch.buffers[i]);
  arena_free(&batch.arena);
  return ok;
}

bool job_run(Job *job, Error *error) {
  return run_batch(job->tensors[0]->owner->workers, job, 1, true, error);
}

// A batch ends after a large tensor, as a V1 block does, so that no block is read twice.
static void plan_batch(ReadAhead *ahead, const Reducer *reducer, size_t end, JobPlanner *plan,
                       void *context) {
  char *results = (char *)(ahead->jobs + MOST_JOBS);
  uint64_t budget = ahead->bytes ? min_u64(max_u64(ahead->bytes * BATCH_GROWTH, FIRST_BATCH_BYTES),
                                           LARGEST_BATCH_BYTES)
                                 : 0;
  for (uint64_t bytes = 0; ahead->first + ahead->count < end && ahead->count < MOST_JOBS;) {
    Job *job = &ahead->jobs[ahead->count];
    *job = (Job){reducer, .result = results + ahead->count * reducer->size};
    plan(context, ahead->first + ahead->count++, job);
    uint64_t size = job->tensors[0] ? job_bytes(job, job->tensors[0]->elements) : 0;
    ahead->bytes = (bytes += size) + 1;
    if (bytes >= budget && (size >= LARGE_TENSOR_BYTES || bytes >= 2 * budget)) break;
  }
}

const void *read_ahead(ReadAhead *ahead, const Reducer *reducer, size_t row, size_t end,
                       JobPlanner *plan, void *context, Error *error) {
  if (!ahead->jobs && !(ahead->jobs = allocate(MOST_JOBS * (sizeof(Job) + reducer->size), error)))
    return NULL;
  if (row < ahead->first || row >= ahead->first + ahead->count) {
    // Rows that are skipped show a filter at work, and it may reject the next ones too.
    bool is_next =
        ahead->count && row == ahead->first + ahead->count && ahead->n_used == ahead->count;
    if (!is_next) ahead->bytes = 0;
    ahead->first = row;
    ahead->count = ahead->n_used = 0;
    plan_batch(ahead, reducer, end, plan, context);
    if (ahead->count > 1 && !run_batch(ahead->jobs->tensors[0]->owner->workers, ahead->jobs,
                                       ahead->count, false, error))
      return NULL;
  }
  // Rows with nothing to reduce are never asked for, and count as used.
  size_t index = row - ahead->first;
  ahead->n_used += index == ahead->n_used;
  while (ahead->n_used < ahead->count && !ahead->jobs[ahead->n_used].tensors[0]) ahead->n_used++;
  Job *job = &ahead->jobs[index];
  return job->is_done || job_run(job, error) ? job->result : NULL;
}

void read_ahead_free(ReadAhead *ahead) {
  free(ahead->jobs);
  *ahead = (ReadAhead){0};
}
