#include "read/batch.h"

#include "read/read.h"
#include "read/stored_order.h"

enum {
  // Long enough to keep threads off each other's huge pages, and the checksums' runs few.
  SHARE_BYTES = 2 * MIB,
  // Threads that take turns hand over after each chunk, so theirs are longer.
  TURN_BYTES = 512 * KIB,
  MOST_SHARES = 4096,
  SHARE_COST_BYTES = 2 * KIB, // what starting on one costs, as if it were bytes to read
  TASK_COST_BYTES = 128 * KIB,
  WORTH_A_THREAD_BYTES = MIB,
  ALL_BUFFERS_BYTES = 32 * MIB,
};

// Whole chunks, and at least one.
static uint64_t share_of_chunks(const PlannedJob *planned) {
  uint64_t chunk_bytes = max_u64(job_bytes(planned->job, planned->chunk), 1);
  return planned->chunk * max_u64(SHARE_BYTES / chunk_bytes, 1);
}

static void choose_cuts(PlannedJob *planned) {
  const Job *job = planned->job;
  Pace pace = tensor_pace(planned->tensors, job_sides(job));
  planned->chunk = pace.chunk;
  planned->threads = pace.threads;
  bool is_sequential = pace.threads == 1;
  if (is_sequential) {
    // It is one share, and other threads can still work on other jobs.
    planned->share = planned->end - planned->first;
    planned->threads = MAX_THREADS;
  } else if (job->destination && planned->tensors[0]->order) {
    // It needs no buffer, and as one chunk it is read in the order of the file.
    planned->chunk = max_u64(planned->end - planned->first, 1);
    planned->share = planned->chunk;
  } else if (job->reducer->turns == TURNS_NONE) {
    planned->share = share_of_chunks(planned);
  } else {
    bool may_double = pace.threads == MAX_THREADS && job_bytes(job, 2 * pace.chunk) <= TURN_BYTES;
    if (may_double) planned->chunk *= 2;
    planned->share = planned->chunk;
  }
}

// Whatever the whole tensor would cost to read in order, one piece is a plain run.
static void choose_cuts_of_pieces(PlannedJob *planned) {
  size_t n_sides = job_sides(planned->job);
  Tensor pieces[2];
  for (size_t side = 0; side < n_sides; side++)
    pieces[side] = piece_as_tensor(planned->tensors[side], planned->tensors[side]->pieces);
  Pace pace = tensor_pace((Tensor *[]){&pieces[0], &pieces[1]}, n_sides);
  planned->chunk = pace.chunk;
  planned->threads = pace.threads;
  planned->share = share_of_chunks(planned);
}

PlannedJob *plan_job(Job *job, Arena *arena, Error *error) {
  PlannedJob *planned = NEW(arena, PlannedJob, 1, error);
  if (!planned) return NULL;
  planned->job = job;
  planned->first = job->part ? job->part->first : 0;
  planned->end = job->part ? planned->first + job->part->count : job->tensors[0]->elements;
  size_t n_sides = job_sides(job);
  for (size_t side = 0; side < n_sides; side++) {
    planned->tensors[side] = job->tensors[side];
    if (!tensor_prepare(job->tensors[side], error)) return NULL;
  }
  bool may_reorder = job->reducer->ignores_order && !job->part;
  if (may_reorder && !use_stored_order(planned->tensors, n_sides, arena, error)) return NULL;
  planned->goes_by_pieces = may_reorder && are_grids_alike(planned->tensors, n_sides);
  if (planned->goes_by_pieces)
    choose_cuts_of_pieces(planned);
  else
    choose_cuts(planned);
  return planned;
}

static bool add_share(Batch *batch, Share share, Error *error) {
  Arena *arena = &batch->arena;
  uint64_t cost = job_bytes(share.planned->job, share.end - share.first) + SHARE_COST_BYTES;
  size_t place = batch->shares.count;
  if (!APPEND(arena, batch->shares, share, error)) return false;
  size_t n_tasks = batch->tasks.count;
  if (n_tasks == 0 || batch->tasks.items[n_tasks - 1].cost + cost > TASK_COST_BYTES)
    return APPEND(arena, batch->tasks, ((BatchTask){place, place + 1, .cost = cost}), error);
  BatchTask *last = &batch->tasks.items[n_tasks - 1];
  last->end_share++;
  last->cost += cost;
  return true;
}

static Share next_share(PlannedJob *planned, uint64_t at) {
  Share share = {planned, at, min_u64(at + planned->share, planned->end), planned->next_piece};
  if (!planned->goes_by_pieces) return share;
  const Tensor *tensor = planned->tensors[0];
  uint64_t elements = shape_elements(piece_shape(tensor, &tensor->pieces[share.piece.index]));
  uint64_t piece_end = share.piece.first + elements;
  bool takes_the_rest = share.end >= piece_end;
  for (size_t side = 0; side < job_sides(planned->job); side++)
    takes_the_rest |=
        extent_is_sequential(planned->tensors[side]->pieces[share.piece.index].extent);
  if (takes_the_rest) {
    share.end = piece_end;
    planned->next_piece = (PiecePlace){share.piece.index + 1, piece_end};
  }
  return share;
}

bool batch_add(Batch *batch, PlannedJob *planned, uint64_t *at, Error *error) {
  const Job *job = planned->job;
  if (batch->threads == 0 || planned->threads < batch->threads) batch->threads = planned->threads;
  uint64_t longest = min_u64(planned->chunk, planned->end - planned->first);
  if (!job->destination)
    batch->buffer_bytes = max_u64(batch->buffer_bytes, job_bytes(job, longest));
  do {
    Share share = next_share(planned, *at);
    if (!add_share(batch, share, error)) return false;
    *at = share.end;
  } while (*at < planned->end && !batch_is_full(batch));
  return true;
}

bool batch_is_full(const Batch *batch) { return batch->shares.count >= MOST_SHARES; }

unsigned batch_threads(const Batch *batch) {
  uint64_t cost = 0;
  for (size_t i = 0; i < batch->tasks.count; i++) cost += batch->tasks.items[i].cost;
  uint64_t worthwhile = cost / WORTH_A_THREAD_BYTES + 1;
  uint64_t affordable = max_u64(ALL_BUFFERS_BYTES / max_u64(batch->buffer_bytes, 1), 1);
  return (unsigned)min_u64(batch->threads, min_u64(worthwhile, affordable));
}
