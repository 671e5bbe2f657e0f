#include "read/engine.h"

#include <assert.h>
#include <stdlib.h>

#include "base/pages.h"
#include "read/batch.h"
#include "read/forecast.h"
#include "read/read.h"
#include "read/stage.h"

// One call, which may take several batches.
typedef struct {
  const Reducer *reducer;
  Workers *workers;
  bool is_strict; // any job's failure ends it
  Arena plans;    // of the jobs that have shares in the batch, or are still to
  Batch batch;
  char *partials; // a result for each share, where there are no turns
  char *buffers[MAX_THREADS];
  atomic_bool has_failed; // so that no later task takes its turn
} Engine;

static bool takes_turns(const Engine *engine) { return engine->reducer->turns != TURNS_NONE; }

// Whether the engine goes on after a job has failed so.
static bool give_up_on(Engine *engine, PlannedJob *planned, const Error *error) {
  if (planned) planned->has_failed = true;
  bool goes_on = !engine->is_strict && !error_is_fatal(error);
  if (!goes_on) engine->has_failed = true;
  return goes_on;
}

static bool read_in_share(const Share *share, const Tensor *tensor, const Chunk *chunk, void *out,
                          Error *error) {
  if (!share->planned->goes_by_pieces)
    return tensor_read(tensor, chunk->first, chunk->count, out, error);
  Tensor piece = piece_as_tensor(tensor, &tensor->pieces[share->piece.index]);
  return tensor_read(&piece, chunk->first - share->piece.first, chunk->count, out, error);
}

static bool fetch_chunk(const Share *share, char *buffer, Chunk *chunk, Error *error) {
  const PlannedJob *planned = share->planned;
  const Job *job = planned->job;
  if (job->destination)
    buffer = (char *)job->destination +
             dtype_bytes(job->tensors[0]->dtype, chunk->first - planned->first);
  for (size_t side = 0; side < job_sides(job); side++) {
    const Tensor *tensor = planned->tensors[side];
    if (chunk->count && !read_in_share(share, tensor, chunk, buffer, error)) return false;
    chunk->elements[side] = buffer;
    buffer += divide_up(dtype_bytes(tensor->dtype, chunk->count), CACHE_LINE) * CACHE_LINE;
  }
  return true;
}

// Each task that takes turns waits for the one before it, and so for all that it must follow.
static bool await_turn(Engine *engine, size_t task, Error *error) {
  BatchTask *tasks = engine->batch.tasks.items;
  const Share *share = &engine->batch.shares.items[tasks[task].first_share];
  bool continues_job = share->first > share->planned->first;
  Turns turns = engine->reducer->turns;
  bool must_wait = turns == TURNS_IN_BATCH || (turns == TURNS_IN_JOB && continues_job);
  if (!must_wait || task == 0) return true;
  return workers_await(engine->workers, &tasks[task - 1].is_finished, error);
}

static bool consume_chunk(Engine *engine, size_t share, const Chunk *chunk, Error *error) {
  const Reducer *reducer = engine->reducer;
  if (!reducer->add) return true;
  if (takes_turns(engine)) return reducer->add(chunk->job->result, chunk, error);
  return chunk->count == 0 ||
         reducer->add(engine->partials + share * reducer->size, chunk, error) ||
         blame_tensor(chunk->job->tensors[0], error);
}

static bool run_share(Engine *engine, size_t task, size_t index, unsigned worker, Error *error) {
  const Share *share = &engine->batch.shares.items[index];
  const PlannedJob *planned = share->planned;
  uint64_t at = share->first;
  do {
    Chunk chunk = {planned->job, .first = at, .count = min_u64(planned->chunk, share->end - at),
                   .worker = worker};
    if (!fetch_chunk(share, engine->buffers[worker], &chunk, error)) return false;
    if (!await_turn(engine, task, error)) return false;
    // What an earlier task failed to add must not be followed. That task reports the failure.
    bool follows_failure = planned->has_failed || engine->has_failed;
    if (takes_turns(engine) && follows_failure) return true;
    if (!consume_chunk(engine, index, &chunk, error)) return false;
    at += chunk.count;
  } while (at < share->end);
  return true;
}

static bool run_shares(Engine *engine, size_t task, unsigned worker, Error *error) {
  if (!engine->buffers[worker]) {
    size_t size = engine->batch.buffer_bytes + CACHE_LINE;
    engine->buffers[worker] = aligned_alloc(CACHE_LINE, size);
    if (engine->buffers[worker]) ask_for_huge_pages(engine->buffers[worker], size);
  }
  if (!engine->buffers[worker]) {
    engine->has_failed = true;
    return fail_memory(error);
  }
  const BatchTask *own = &engine->batch.tasks.items[task];
  for (size_t i = own->first_share; i < own->end_share; i++) {
    PlannedJob *planned = engine->batch.shares.items[i].planned;
    // A strict run reports its first failure, so an earlier share must go on to meet its own.
    if (planned->has_failed && !engine->is_strict) continue;
    if (!run_share(engine, task, i, worker, error) && !give_up_on(engine, planned, error))
      return false;
  }
  return true;
}

static bool run_task(void *context, size_t task, unsigned worker, Error *error) {
  Engine *engine = context;
  bool ok = run_shares(engine, task, worker, error);
  if (takes_turns(engine))
    workers_announce(engine->workers, &engine->batch.tasks.items[task].is_finished);
  return ok;
}

static bool verify_job(const PlannedJob *planned, Error *error) {
  for (size_t side = 0; side < job_sides(planned->job); side++) {
    stage_release(planned->tensors[side]);
    if (!tensor_verify(planned->tensors[side], VERIFY_READ, error)) return false;
  }
  return true;
}

static bool merge_and_verify(Engine *engine, Error *error) {
  const Reducer *reducer = engine->reducer;
  for (size_t i = 0; i < engine->batch.shares.count; i++) {
    const Share *share = &engine->batch.shares.items[i];
    PlannedJob *planned = share->planned;
    if (planned->has_failed) continue;
    if (reducer->merge) reducer->merge(planned->job->result, engine->partials + i * reducer->size);
    if (share->end < planned->end) continue;
    if (verify_job(planned, error))
      planned->job->is_done = true;
    else if (!give_up_on(engine, planned, error))
      return false;
  }
  return true;
}

static void clear_batch(Engine *engine) {
  for (size_t i = 0; i < MAX_THREADS; i++) {
    free(engine->buffers[i]);
    engine->buffers[i] = NULL;
  }
  arena_free(&engine->batch.arena);
  engine->batch = (Batch){0};
}

static bool run_batch(Engine *engine, Error *error) {
  Batch *batch = &engine->batch;
  if (batch->shares.count == 0) return true;
  size_t partial_bytes = takes_turns(engine) ? 0 : engine->reducer->size;
  engine->partials = arena_array(&batch->arena, batch->shares.count, partial_bytes, error);
  if (!engine->partials) return false;
  forecast_batch(batch);
  if (!workers_run(engine->workers, batch_threads(batch), batch->tasks.count, run_task, engine,
                   error))
    return false;
  forecast_verification(batch);
  if (!merge_and_verify(engine, error)) return false;
  clear_batch(engine);
  return true;
}

// Runs the batch whenever the job fills it.
static bool add_job(Engine *engine, Job *job, Error *error) {
  assert(job->reducer == engine->reducer);
  engine->workers = job->tensors[0]->owner->workers;
  if (engine->reducer->size) memset(job->result, 0, engine->reducer->size);
  PlannedJob *planned = plan_job(job, &engine->plans, error);
  if (!planned) return give_up_on(engine, NULL, error);
  uint64_t at = planned->first;
  do {
    if (!batch_add(&engine->batch, planned, &at, error)) return false;
    if (batch_is_full(&engine->batch) && !run_batch(engine, error)) return false;
  } while (at < planned->end && !planned->has_failed);
  if (engine->batch.shares.count == 0) arena_free(&engine->plans);
  return true;
}

static bool run_jobs(Job *jobs, size_t count, bool is_strict, Error *error) {
  if (count == 0) return true;
  Engine engine = {.reducer = jobs->reducer, .is_strict = is_strict};
  for (size_t i = 0; i < count; i++)
    for (size_t side = 0; jobs[i].tensors[0] && side < job_sides(&jobs[i]); side++)
      forecast_preparation(jobs[i].tensors[side]);
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++)
    if (jobs[i].tensors[0]) ok = add_job(&engine, &jobs[i], error);
  ok = ok && run_batch(&engine, error);
  clear_batch(&engine);
  arena_free(&engine.plans);
  return ok;
}

bool jobs_run(Job *jobs, size_t count, Error *error) { return run_jobs(jobs, count, true, error); }

bool jobs_try(Job *jobs, size_t count, Error *error) { return run_jobs(jobs, count, false, error); }
