// The engine's plan for some jobs. Private to the engine.
//
// A job is cut into shares, and a share is read chunk by chunk. A task is the shares that one
// thread takes at once: a single one, or several small ones in a row.
#pragma once

#include "read/job.h"

// A piece, and the position of its first element if the pieces are laid end to end.
typedef struct {
  size_t index;
  uint64_t first;
} PiecePlace;

typedef struct {
  Job *job;
  Tensor *tensors[2]; // what is read: the job's own, or the same values in a cheaper order
  uint64_t first, end;
  uint64_t chunk, share; // in elements
  unsigned threads;      // at most
  // Its elements are taken piece after piece, so that each thread inflates pieces of its own.
  bool goes_by_pieces;
  PiecePlace next_piece;
  atomic_bool has_failed;
} PlannedJob;

typedef struct {
  PlannedJob *planned;
  uint64_t first, end;
  PiecePlace piece; // that it lies in, if the job goes by pieces
} Share;

typedef struct {
  size_t first_share, end_share;
  uint64_t cost;
  atomic_bool is_finished;
} BatchTask;

typedef struct {
  Arena arena;
  LIST(Share) shares;
  LIST(BatchTask) tasks;
  unsigned threads;
  uint64_t buffer_bytes; // that each thread needs
} Batch;

// Prepares the job's tensors, and decides how to cut it. The result is in the arena.
PlannedJob *plan_job(Job *job, Arena *arena, Error *error);
// Adds the job's shares from element `*at` on, until the job ends or the batch is full.
bool batch_add(Batch *batch, PlannedJob *planned, uint64_t *at, Error *error);
bool batch_is_full(const Batch *batch);
// How many threads it is worth, and has the memory for.
unsigned batch_threads(const Batch *batch);
