#include "kernel/average.h"

#include <assert.h>

#include "kernel/converters.h"
#include "kernel/encode.h"
#include "kernel/vector.h"

enum { BATCH = 1024 };

// A second sum, scaled down, stands in where that of float64 values overflows.
#define SCALE_DOWN 0x1p-32

typedef struct {
  const Dtype *dtype;
  const void *const *inputs;
  size_t n_inputs;
  size_t first, count;
} Batch;

VECTORISED static void add_floats(const float *restrict values, size_t count,
                                  double *restrict sums) {
  for (size_t i = 0; i < count; i++) sums[i] += values[i];
}

VECTORISED static void add_doubles(const double *restrict values, size_t count, double scale,
                                   double *restrict sums) {
  for (size_t i = 0; i < count; i++) sums[i] += values[i] * scale;
}

static const void *input_at(Batch batch, size_t input) {
  return element_at(batch.dtype, batch.inputs[input], batch.first);
}

static void sum_floats(Batch batch, double *sums) {
  BATCH_ALIGNED float space[BATCH];
  decode_doubles(batch.dtype, input_at(batch, 0), batch.count, sums);
  for (size_t input = 1; input < batch.n_inputs; input++) {
    const float *values = decode_floats(batch.dtype, input_at(batch, input), batch.count, space);
    add_floats(values, batch.count, sums);
  }
}

static void sum_doubles(Batch batch, double scale, double *sums) {
  // Only negative zero leaves every value as it is.
  for (size_t i = 0; i < batch.count; i++) sums[i] = -0.0;
  for (size_t input = 0; input < batch.n_inputs; input++)
    add_doubles(input_at(batch, input), batch.count, scale, sums);
}

VECTORISED static void divide_sums(double *sums, size_t count, size_t divisor) {
  // Multiplying is several times quicker, and is the same for a power of two.
  if ((divisor & (divisor - 1)) == 0) {
    double inverse = 1 / (double)divisor;
    for (size_t i = 0; i < count; i++) sums[i] = WITH_PLAIN_NAN(sums[i] * inverse);
  } else {
    for (size_t i = 0; i < count; i++) sums[i] = WITH_PLAIN_NAN(sums[i] / (double)divisor);
  }
}

VECTORISED static bool are_finite(const double *values, size_t count) {
  uint64_t finite = 0;
  for (size_t i = 0; i < count; i++) finite += fabs(values[i]) < INFINITY;
  return finite == count;
}

static void mend_overflows(Batch batch, double *means) {
  BATCH_ALIGNED double small[BATCH];
  sum_doubles(batch, SCALE_DOWN, small);
  divide_sums(small, batch.count, batch.n_inputs);
  for (size_t i = 0; i < batch.count; i++)
    if (!isfinite(means[i])) means[i] = small[i] / SCALE_DOWN;
}

static void take_means(Batch batch, double *means) {
  bool may_overflow = batch.dtype == DTYPE(FLOAT64);
  if (may_overflow)
    sum_doubles(batch, 1, means);
  else
    sum_floats(batch, means);
  divide_sums(means, batch.count, batch.n_inputs);
  if (may_overflow && !are_finite(means, batch.count)) mend_overflows(batch, means);
}

VECTORISED static void take_midpoints(const float *restrict a, const float *restrict b,
                                      size_t count, float *restrict out) {
  for (size_t i = 0; i < count; i++) out[i] = WITH_PLAIN_NAN(a[i] / 2 + b[i] / 2);
}

// For two values of 16 bits or fewer, float32 gives what double would: their halves are exact, and
// with over twice their precision, rounding the sum never changes how it is rounded again.
static void average_narrow_pair(Batch batch, void *out) {
  const Dtype *dtype = batch.dtype;
  BATCH_ALIGNED float space[3][BATCH];
  const float *a = decode_floats(dtype, input_at(batch, 0), batch.count, space[0]);
  const float *b = decode_floats(dtype, input_at(batch, 1), batch.count, space[1]);
  take_midpoints(a, b, batch.count, space[2]);
  // The midpoint of two values that fit always fits.
  (void)converters_of(dtype)->from_f32(dtype, space[2], batch.count, out);
}

bool average_elements(const Dtype *dtype, const void *const *inputs, size_t n_inputs, size_t count,
                      void *out, Error *error) {
  if (dtype->part) return average_elements(dtype->part, inputs, n_inputs, 2 * count, out, error);
  assert(dtype->kind == KIND_FLOAT && n_inputs > 0);
  BATCH_ALIGNED double means[BATCH];
  for (size_t at = 0; at < count; at += BATCH) {
    Batch batch = {dtype, inputs, n_inputs, at, min_u64(count - at, BATCH)};
    void *place = (char *)out + at * dtype->size;
    if (n_inputs == 2 && dtype->size <= 2) {
      average_narrow_pair(batch, place);
    } else {
      take_means(batch, means);
      if (!encode_doubles(dtype, means, batch.count, place, error)) return false;
    }
  }
  return true;
}
