// The statistics of a tensor's values.
#pragma once

#include "kernel/decode.h"
#include "kernel/tally.h"
#include "read/engine.h"

typedef struct {
  uint64_t finite, nans, infs, zeros;
  Exact min, max;
  // In units of 2^exponent. The mean is pivot + offset: the pivot lies among the values, so a
  // large mean costs no precision. `squares` sums the squared distances from the mean.
  int exponent;
  double pivot, offset, squares;
} Stats;

// For a decoded tensor.
extern const Reducer stats_reducer;

// Statistics start as zeros. Any thread may add to its own.
void stats_add(Stats *stats, const Dtype *dtype, const void *elements, size_t count);
void stats_add_tally(Stats *stats, Tally tally);
void stats_merge(Stats *stats, const Stats *more);

// These need at least one finite value.
double stats_mean(const Stats *stats);
double stats_std(const Stats *stats);
double stats_l2(const Stats *stats);
