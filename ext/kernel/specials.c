#include "kernel/specials.h"

#include <assert.h>

#include "kernel/vector.h"

// An element is special if it has these bits under the mask.
typedef struct {
  uint64_t mask, bits;
} Pattern;

static Pattern pattern_of(const Dtype *dtype) {
  uint64_t sign = (uint64_t)1 << (dtype->bits - 1), magnitude = sign - 1;
  if (dtype == DTYPE(FLOAT8_E8M0FNU)) magnitude |= sign; // it has no sign
  if (dtype->specials == SPECIALS_TOP_NAN) return (Pattern){magnitude, magnitude};
  if (dtype->specials == SPECIALS_NEGATIVE_NAN) return (Pattern){sign | magnitude, sign};
  uint64_t exponent = magnitude >> dtype->mantissa_bits << dtype->mantissa_bits;
  return (Pattern){exponent, exponent};
}

#define DEFINE_REPLACE(width) \
  VECTORISED static void replace_##width(uint##width##_t *elements, size_t count, Pattern pattern, \
                                         uint##width##_t replacement) { \
    uint##width##_t mask = (uint##width##_t)pattern.mask, bits = (uint##width##_t)pattern.bits; \
    for (size_t i = 0; i < count; i++) \
      elements[i] = (elements[i] & mask) == bits ? replacement : elements[i]; \
  }

DEFINE_REPLACE(8)
DEFINE_REPLACE(16)
DEFINE_REPLACE(32)
DEFINE_REPLACE(64)

void replace_specials(const Dtype *dtype, void *elements, size_t count, const void *replacement) {
  assert(dtype->kind == KIND_FLOAT && dtype->specials != SPECIALS_NONE);
  Pattern pattern = pattern_of(dtype);
  uint64_t bits = load_le(replacement, dtype->size);
  if (dtype->size == sizeof(uint8_t))
    replace_8(elements, count, pattern, (uint8_t)bits);
  else if (dtype->size == sizeof(uint16_t))
    replace_16(elements, count, pattern, (uint16_t)bits);
  else if (dtype->size == sizeof(uint32_t))
    replace_32(elements, count, pattern, (uint32_t)bits);
  else
    replace_64(elements, count, pattern, bits);
}
