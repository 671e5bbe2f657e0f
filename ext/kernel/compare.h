// The sums from which the difference of two batches follows. Any thread may call these.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  size_t differing; // NaN equals NaN
  // The greatest magnitudes and the sums are over the pairs of two finite values. The gap is
  // infinite if any other pair differs.
  double largest_a, largest_b, largest_gap;
  double gap_squares, a_squares, b_squares, products;
  bool is_masked; // some value was not finite
} Comparison;

// At most this many at a time, so that both sides stay in the first cache.
enum { COMPARED_FLOATS = 2048, COMPARED_DOUBLES = 1024 };

Comparison compare_floats(const float *a, const float *b, size_t count);
// The sums mean nothing unless the greatest magnitudes are moderate.
Comparison compare_doubles(const double *a, const double *b, size_t count);
