// The results for a series of rows, worked out in growing batches so that small tensors share the
// cores too, while a query that stops early has read little more than it needed.
#pragma once

#include "read/engine.h"

// It starts as zeros.
typedef struct {
  Job *jobs; // for the rows from `first` on
  char *results;
  size_t first, count, capacity;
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
