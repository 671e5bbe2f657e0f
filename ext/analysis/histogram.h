// Counting a tensor's finite values in equal bins from the least to the greatest, as NumPy does.
#pragma once

#include "model/checkpoint.h"

typedef struct {
  size_t n_bins; // none if there are no finite values
  double *edges; // one more than the bins; only the last bin includes its upper edge
  uint64_t *counts;
  uint64_t tallest;
} Histogram;

// For a decoded tensor, which it reads twice. The edges and the counts belong to the arena.
bool tensor_histogram(Tensor *tensor, size_t n_bins, Arena *arena, Histogram *histogram,
                      Error *error);
