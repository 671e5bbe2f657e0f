#include "kernel/decode.h"

#include <math.h>
#include <pthread.h>

#include "kernel/blocks.h"
#include "kernel/vector.h"

bool dtype_is_decoded(const Dtype *dtype) { return dtype_is_number(dtype) || block_decoder(dtype); }

bool dtype_fits_float(const Dtype *dtype) {
  return dtype == DTYPE(FLOAT32) || dtype->kind == KIND_BLOCK ||
         (dtype->kind != KIND_COMPLEX && dtype->size <= 2);
}

static float small_float(const Dtype *dtype, unsigned code) {
  if (dtype->mantissa_bits == 0) return code == 0xff ? NAN : ldexpf(1, (int)code - dtype->bias);
  unsigned sign = 1U << (dtype->bits - 1), magnitude = code & (sign - 1),
           one = 1U << dtype->mantissa_bits;
  unsigned exponent = magnitude / one, mantissa = magnitude % one;
  float value = ldexpf((float)(exponent ? one + mantissa : mantissa),
                       (int)(exponent + !exponent) - dtype->bias - (int)dtype->mantissa_bits);
  if (dtype->specials == SPECIALS_IEEE && magnitude >= sign - one)
    value = mantissa ? NAN : INFINITY;
  if ((dtype->specials == SPECIALS_TOP_NAN && magnitude == sign - 1) ||
      (dtype->specials == SPECIALS_NEGATIVE_NAN && code == sign))
    value = NAN;
  return code & sign ? -value : value;
}

// Written once, and constant from then on.
static float small_floats[FLOAT4_E2M1FN - FLOAT8_E5M2 + 1][256];

static void tabulate_small_floats(void) {
  for (size_t type = 0; type < COUNT(small_floats); type++)
    for (unsigned code = 0; code < 256; code++)
      small_floats[type][code] = small_float(DTYPE(FLOAT8_E5M2 + type), code);
}

static const float *table_of(const Dtype *dtype) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, tabulate_small_floats);
  return small_floats[dtype - DTYPE(FLOAT8_E5M2)];
}

#define EACH(Type, expression) \
  for (size_t i = 0; i < count; i++) { \
    Type x; \
    memcpy(&x, elements + i * sizeof x, sizeof x); \
    out[i] = (expression); \
  }

VECTORISED static void widen(const Dtype *dtype, const char *restrict elements, size_t count,
                             float *restrict out) {
  bool is_signed = dtype->kind == KIND_SIGNED;
  if (dtype == DTYPE(BFLOAT16)) {
    EACH(uint16_t, float_of_bits((uint32_t)x << 16))
  } else if (dtype == DTYPE(FLOAT16)) {
    EACH(uint16_t, float_of_half(x))
  } else if (dtype->kind == KIND_FLOAT) {
    const float *table = table_of(dtype);
    EACH(uint8_t, table[x])
  } else if (dtype->size == 1) {
    EACH(uint8_t, (float)(is_signed ? (int8_t)x : x))
  } else {
    EACH(uint16_t, (float)(is_signed ? (int16_t)x : x))
  }
}

const float *decode_floats(const Dtype *dtype, const void *elements, size_t count, float *space) {
  if (dtype == DTYPE(FLOAT32)) return elements;
  BlockDecoder *decode = block_decoder(dtype);
  if (!decode) widen(dtype, elements, count, space);
  const uint8_t *block = elements;
  for (size_t at = 0; decode && at < count; at += dtype->block, block += dtype->size)
    decode(block, space + at);
  return space;
}

static Exact of_integer(uint64_t bits, bool is_signed) {
  double real = is_signed ? (double)(int64_t)bits : (double)bits;
  if (fabs(real) < 0x1p53) return (Exact){.real = real};
  return (Exact){.real = real, .rest = (double)(int64_t)(bits - (uint64_t)(__int128)real)};
}

static void decode_wide(const Dtype *dtype, const char *elements, size_t count, Exact *out) {
  typedef struct {
    double real, imaginary;
  } Pair;
  bool is_signed = dtype->kind == KIND_SIGNED;
  if (dtype->part) {
    EACH(Pair, ((Exact){.real = x.real, .imaginary = x.imaginary}))
  } else if (dtype->kind == KIND_FLOAT) {
    EACH(double, (Exact){.real = x})
  } else if (dtype->size == 4) {
    EACH(uint32_t, (Exact){.real = is_signed ? (double)(int32_t)x : (double)x})
  } else {
    EACH(uint64_t, of_integer(x, is_signed))
  }
}

void decode_exact(const Dtype *dtype, const void *elements, size_t count, Exact *out) {
  const Dtype *scalar = dtype->part ? dtype->part : dtype;
  if (!dtype_fits_float(scalar)) {
    decode_wide(dtype, elements, count, out);
    return;
  }
  float space[2 * EXACT_BATCH];
  const float *floats = decode_floats(scalar, elements, dtype->part ? 2 * count : count, space);
  for (size_t i = 0; i < count; i++)
    out[i] = dtype->part ? (Exact){.real = floats[2 * i], .imaginary = floats[2 * i + 1]}
                         : (Exact){.real = floats[i]};
}

void take_magnitudes(const Dtype *dtype, Exact *values, size_t count) {
  for (size_t i = 0; dtype->part && i < count; i++)
    values[i] = (Exact){.real = hypot(values[i].real, values[i].imaginary)};
}
