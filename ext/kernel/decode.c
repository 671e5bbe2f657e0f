#include "kernel/decode.h"

#include <assert.h>

#include "kernel/converters.h"
#include "kernel/vector.h"

bool dtype_is_decoded(const Dtype *dtype) {
  return dtype_is_number(dtype) || dtype_fits_float(dtype);
}

bool dtype_fits_float(const Dtype *dtype) { return converters_of(dtype)->to_f32 != NULL; }

const float *decode_floats(const Dtype *dtype, const void *elements, size_t count, float *space) {
  assert(dtype_fits_float(dtype));
  if (dtype == DTYPE(FLOAT32)) return elements;
  converters_of(dtype)->to_f32(dtype, elements, count, space);
  return space;
}

VECTORISED static void widen(const float *restrict values, size_t count, double *restrict out) {
  for (size_t i = 0; i < count; i++) out[i] = values[i];
}

static void decode_through_floats(const Dtype *dtype, const void *elements, size_t count,
                                  double *out) {
  BATCH_ALIGNED float space[DOUBLE_BATCH / 2];
  for (size_t at = 0; at < count; at += COUNT(space)) {
    size_t step = min_u64(count - at, COUNT(space));
    widen(decode_floats(dtype, element_at(dtype, elements, at), step, space), step, out + at);
  }
}

static Doubles decode_reals(const Dtype *dtype, const void *elements, size_t count, double *space) {
  if (dtype == DTYPE(FLOAT64)) return (Doubles){.values = elements};
  Doubles doubles = {.values = space};
  if (dtype_fits_float(dtype))
    decode_through_floats(dtype, elements, count, space);
  else
    doubles.is_rounded = !converters_of(dtype)->to_f64(elements, count, space);
  return doubles;
}

// The squares tell nothing if they are not finite, or if they underflowed.
ALWAYS_INLINE bool needs_hypot(double real, double imaginary, double magnitude) {
  bool is_zero = (real == 0) & (imaginary == 0);
  bool is_in_range = (magnitude >= 0x1p-400) & (magnitude < INFINITY);
  return !(is_zero | is_in_range);
}

VECTORISED static void take_magnitudes(const double *restrict parts, size_t count,
                                       double *restrict out) {
  uint64_t n_doubtful = 0;
  for (size_t i = 0; i < count; i++) {
    double real = parts[2 * i];
    double imaginary = parts[2 * i + 1];
    out[i] = sqrt(real * real + imaginary * imaginary);
    n_doubtful += needs_hypot(real, imaginary, out[i]);
  }
  if (n_doubtful == 0) return;
  for (size_t i = 0; i < count; i++)
    if (needs_hypot(parts[2 * i], parts[2 * i + 1], out[i]))
      out[i] = hypot(parts[2 * i], parts[2 * i + 1]);
}

static void decode_magnitudes(const Dtype *dtype, const void *elements, size_t count, double *out) {
  BATCH_ALIGNED double space[2 * EXACT_BATCH];
  for (size_t at = 0; at < count; at += EXACT_BATCH) {
    size_t step = min_u64(count - at, EXACT_BATCH);
    Doubles parts = decode_reals(dtype->part, element_at(dtype, elements, at), 2 * step, space);
    take_magnitudes(parts.values, step, out + at);
  }
}

Doubles decode_doubles(const Dtype *dtype, const void *elements, size_t count, double *space) {
  if (!dtype->part) return decode_reals(dtype, elements, count, space);
  decode_magnitudes(dtype, elements, count, space);
  return (Doubles){.values = space};
}

// What a 64-bit integer has beyond the nearest double.
static double rest_of(uint64_t bits, double nearest) {
  return (double)(int64_t)(bits - (uint64_t)(__int128)nearest);
}

void decode_exact(const Dtype *dtype, const void *elements, size_t count, Exact *out) {
  assert(count <= EXACT_BATCH);
  BATCH_ALIGNED double space[2 * EXACT_BATCH];
  if (dtype->part) {
    const double *parts = decode_reals(dtype->part, elements, 2 * count, space).values;
    for (size_t i = 0; i < count; i++)
      out[i] = (Exact){.real = parts[2 * i], .imaginary = parts[2 * i + 1]};
    return;
  }
  Doubles doubles = decode_reals(dtype, elements, count, space);
  for (size_t i = 0; i < count; i++) {
    out[i] = (Exact){.real = doubles.values[i]};
    if (doubles.is_rounded) out[i].rest = rest_of(((const uint64_t *)elements)[i], out[i].real);
  }
}
