// Going through tensors once, on all cores: each chunk is read, summed for its checksum and reduced
// while it is in cache. How a tensor is cut up depends on it alone, and the parts are merged in
// order, so results don't vary with the number of threads.
#pragma once

#include "model/checkpoint.h"

typedef struct Job Job;

typedef struct {
  const Job *job;
  const void *elements[2];
  uint64_t first; // the position of its first element
  size_t count;
  unsigned worker;
} Chunk;

typedef struct {
  size_t size; // of a result, which starts as zeros
  bool (*add)(void *result, const Chunk *chunk, Error *error);
  void (*merge)(void *result, const void *later);
  // It may be given the elements in any order that is the same for both tensors. A transposed view
  // is then read as it is stored.
  bool ignores_order;
} Reducer;

struct Job {
  const Reducer *reducer;
  Tensor *tensors[2]; // of one shape; the second may be NULL
  void *result;
  void *context; // the reducer's
  bool is_done;
};

bool job_run(Job *job, Error *error);

// The results for a series of rows, worked out in growing batches so that small tensors share the
// cores too, while a query that stops early has read little more than it needed.
typedef struct {
  Job *jobs; // and after them, their results
  size_t first, count;
  size_t n_used;  // of those, how many were asked for in turn
  uint64_t bytes; // of this batch, which earns a larger one
} ReadAhead;

// Sets the row's tensors, or leaves them NULL if it has nothing to reduce.
typedef void JobPlanner(void *context, size_t row, Job *job);

// `row` must have something to reduce. Reads no rows from `end` on, and another row's failure is
// not this one's. The result lasts until the next call.
const void *read_ahead(ReadAhead *ahead, const Reducer *reducer, size_t row, size_t end,
                       JobPlanner *plan, void *context, Error *error);
void read_ahead_free(ReadAhead *ahead);
