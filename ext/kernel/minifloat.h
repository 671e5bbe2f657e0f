// Floats narrower than float32, to and from it. There are no branches on the value, so that loops
// over these functions are vectorised.
#pragma once

#include "kernel/vector.h"
#include "model/dtype.h"

// A sign bit, then the exponent, then the mantissa.
typedef struct {
  unsigned bits, mantissa_bits;
  int bias;
  Specials specials;
} Minifloat;

// As constants, the two common formats get shorter code.
#define MINIFLOAT_HALF ((Minifloat){16, 10, 15, SPECIALS_IEEE})
#define MINIFLOAT_BRAIN ((Minifloat){16, 7, FLOAT_BIAS, SPECIALS_IEEE})

ALWAYS_INLINE Minifloat minifloat_of(const Dtype *dtype) {
  return (Minifloat){dtype->bits, dtype->mantissa_bits, dtype->bias, dtype->specials};
}

ALWAYS_INLINE uint32_t minifloat_sign(Minifloat format) { return 1U << (format.bits - 1); }

// The first code after those of the positive finite numbers.
ALWAYS_INLINE uint32_t minifloat_end(Minifloat format) {
  uint32_t sign = minifloat_sign(format);
  if (format.specials == SPECIALS_IEEE) return sign - (1U << format.mantissa_bits);
  return format.specials == SPECIALS_TOP_NAN ? sign - 1 : sign;
}

// The code that NaN is given.
ALWAYS_INLINE uint32_t minifloat_nan(Minifloat format) {
  uint32_t quiet = format.specials == SPECIALS_IEEE ? 1U << (format.mantissa_bits - 1) : 0;
  return minifloat_end(format) | quiet;
}

// As the bits of a float32.
ALWAYS_INLINE uint32_t minifloat_smallest_normal(Minifloat format) {
  return (uint32_t)(FLOAT_BIAS + 1 - format.bias) << FLOAT_MANTISSA_BITS;
}

// Only a 16-bit NaN keeps its payload.
ALWAYS_INLINE float minifloat_decode(Minifloat format, uint32_t code) {
  unsigned shift = FLOAT_MANTISSA_BITS - format.mantissa_bits;
  if (format.bias == FLOAT_BIAS) return float_of_bits(code << shift);

  uint32_t magnitude = code & (minifloat_sign(format) - 1);
  uint32_t rebias = (uint32_t)(FLOAT_BIAS - format.bias) << FLOAT_MANTISSA_BITS;
  float as_normal = float_of_bits((magnitude << shift) + rebias);
  // This takes the implied one away again. It is the lower of the two just where that is right.
  float as_subnormal = as_normal + (as_normal - float_of_bits(minifloat_smallest_normal(format)));
  uint32_t bits = bits_of_float(LOWER(as_subnormal, as_normal));

  uint32_t end = minifloat_end(format);
  if (format.specials == SPECIALS_IEEE) {
    bits = magnitude >= end ? bits | FLOAT_INFINITY : bits;
    if (format.bits < 16) bits = magnitude > end ? FLOAT_NAN : bits;
  }
  if (format.specials == SPECIALS_TOP_NAN) bits = magnitude == end ? FLOAT_NAN : bits;
  if (format.specials == SPECIALS_NEGATIVE_NAN) bits = code == end ? FLOAT_NAN : bits;
  return float_of_bits(bits | (code << (32 - format.bits) & FLOAT_SIGN));
}

// The nearest code to the bits of a positive float32. It is past the end if there is none.
ALWAYS_INLINE uint32_t minifloat_round(Minifloat format, uint32_t magnitude) {
  unsigned shift = FLOAT_MANTISSA_BITS - format.mantissa_bits;
  if (format.bias == FLOAT_BIAS) {
    uint32_t is_odd = magnitude >> shift & 1;
    return (magnitude + (1U << (shift - 1)) - 1 + is_odd) >> shift;
  }
  // Adding a power of two whose last place is the format's makes the processor do the rounding.
  uint32_t smallest = minifloat_smallest_normal(format);
  uint32_t capped = LOWER(magnitude, bits_of_float(0x1p64F));
  uint32_t exponent = HIGHER(capped & FLOAT_INFINITY, smallest);
  uint32_t power = exponent + (shift << FLOAT_MANTISSA_BITS);
  uint32_t units = bits_of_float(float_of_bits(capped) + float_of_bits(power)) - power;
  return units + ((exponent - smallest) >> shift);
}

// Rounds to nearest even. Raises `*worst` to the format's end or beyond if the value has no code.
ALWAYS_INLINE uint32_t minifloat_encode(Minifloat format, float value, uint32_t *worst) {
  uint32_t magnitude = bits_of_float(value) & ~FLOAT_SIGN;
  uint32_t sign = bits_of_float(value) >> (32 - format.bits) & minifloat_sign(format);
  uint32_t code = minifloat_round(format, magnitude);

  uint32_t last_checked = UINT32_MAX;
  if (format.specials != SPECIALS_NONE) last_checked = FLOAT_INFINITY;
  if (format.specials == SPECIALS_IEEE) last_checked = FLOAT_INFINITY - 1;
  uint32_t checked = code & -(uint32_t)(magnitude <= last_checked);
  *worst = HIGHER(*worst, checked);

  code = LOWER(code, minifloat_end(format));
  code = magnitude > FLOAT_INFINITY ? minifloat_nan(format) : code;
  if (format.specials == SPECIALS_NEGATIVE_NAN) sign = code == 0 ? 0 : sign;
  return code | sign;
}
