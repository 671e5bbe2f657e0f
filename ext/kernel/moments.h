// The sums from which a batch's mean and variance follow. Any thread may call these.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Of the finite values' distances from a pivot.
typedef struct {
  double sum, squares;
} Moments;

// `masks` must be set if any value is not finite. The caller sees to it that the squares stay in
// range. The rough one sums in float32, as vector.h describes, and the others in double.
Moments rough_moments_of_floats(const float *values, size_t count, float pivot, bool masks);
Moments rough_moments_of_bfloat16s(const uint16_t *values, size_t count, float pivot, bool masks);
Moments moments_of_floats(const float *values, size_t count, float pivot, bool masks);
Moments moments_of_doubles(const double *values, size_t count, double pivot, bool masks);
Moments moments_of_int32s(const int32_t *values, size_t count, double pivot, bool masks);
