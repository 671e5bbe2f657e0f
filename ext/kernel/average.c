#include "kernel/average.h"

#include <math.h>

#include "kernel/encode.h"

// A second sum, scaled down, stands in where that of float64 values overflows.
#define SCALE_DOWN 0x1p-32

bool average_elements(const Dtype *dtype, const void *const *inputs, size_t n_inputs, size_t count,
                      void *out, Error *error) {
  if (dtype->part) return average_elements(dtype->part, inputs, n_inputs, 2 * count, out, error);
  for (size_t at = 0; at < count; at += EXACT_BATCH) {
    size_t step = min_u64(count - at, EXACT_BATCH);
    Exact values[EXACT_BATCH];
    double sums[EXACT_BATCH], small_sums[EXACT_BATCH];
    for (size_t i = 0; i < step; i++) sums[i] = small_sums[i] = -0.0;
    for (size_t input = 0; input < n_inputs; input++) {
      decode_exact(dtype, element_at(dtype, inputs[input], at), step, values);
      for (size_t i = 0; i < step; i++) {
        sums[i] += values[i].real;
        small_sums[i] += values[i].real * SCALE_DOWN;
      }
    }
    for (size_t i = 0; i < step; i++)
      values[i].real = isfinite(sums[i]) ? sums[i] / (double)n_inputs
                                         : small_sums[i] / (double)n_inputs / SCALE_DOWN;
    if (!encode_exact(dtype, values, step, false, (char *)out + at * dtype->size, error))
      return false;
  }
  return true;
}
