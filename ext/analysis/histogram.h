// Counting a tensor's finite values in equal bins, as NumPy does.
#pragma once

#include "model/checkpoint.h"

typedef struct {
  size_t n_bins; // none if there are no finite values
  double *edges; // one more than the bins; only the last bin includes its upper edge
  uint64_t *counts;
  uint64_t tallest;
} Histogram;

// Finite, and in order.
typedef struct {
  double low, high;
} ValueRange;

// For a decoded tensor. Values outside `range` are not counted. If that is NULL, the tensor is read
// once more, to find it. The edges and the counts belong to the arena.
bool tensor_histogram(Tensor *tensor, size_t n_bins, const ValueRange *range, Arena *arena,
                      Histogram *histogram, Error *error);
