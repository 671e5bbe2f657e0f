// The extremes of a batch of values, and how many of them are special. Any thread may call these.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  double low, high; // of the finite values; if there are none, +Inf and -Inf
  size_t zeros, nans, infs;
  bool has_specials; // NaNs or infinities
} Range;

Range range_of_floats(const float *values, size_t count);
Range range_of_doubles(const double *values, size_t count);
// Quicker where there are zeros, for a whole number of STEPs. It is wrong if any value is not
// finite, and may give either zero as an extreme.
Range rough_range_of_floats(const float *values, size_t count);
// Of at least one.
Range range_of_int32s(const int32_t *values, size_t count);
// Of fewer than 2^15 elements, as they are stored. Twice as many fit in a vector as when decoded.
Range range_of_float16s(const uint16_t *values, size_t count);
Range range_of_bfloat16s(const uint16_t *values, size_t count);

typedef struct {
  uint64_t low, high; // as they are stored
  size_t zeros;
} IntegerRange;

// For at least one 64-bit integer. `sign` is the sign bit if they have one, and else zero.
IntegerRange range_of_integers(const uint64_t *values, size_t count, uint64_t sign);
