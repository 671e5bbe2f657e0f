// The inner loops are plain C, shaped for the vectoriser: LANES independent sums, in a fixed order,
// so that every processor gives the same result.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { LANES = 16 };

// Left rolled, a loop over the lanes is vectorised as a loop, which compilers do far more reliably.
#define EACH_LANE _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)

// How many of `left` elements to take next: whole lanes, until only the odd ones remain.
static inline size_t batch_size(size_t left, size_t most) {
  return left >= most ? most : left >= LANES ? left - left % LANES : left;
}

// Compiles a function for AVX2 as well, to be chosen as the library is loaded.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(TENSORS_PORTABLE)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

typedef union {
  uint32_t bits;
  float value;
} FloatBits;

static inline float float_of_bits(uint32_t bits) { return (FloatBits){.bits = bits}.value; }
static inline uint32_t bits_of_float(float value) { return (FloatBits){.value = value}.bits; }

// By masks, with no branches.
static inline float float_of_half(uint32_t half) {
  uint32_t rest = (half & 0x7fff) << 13, exponent = rest & 0x0f800000;
  uint32_t is_special = -(uint32_t)(exponent == 0x0f800000), is_subnormal = -(uint32_t)(exponent == 0);
  uint32_t normal = rest + (112U << 23) + (is_special & 112U << 23);
  uint32_t subnormal = bits_of_float(float_of_bits(rest + (113U << 23)) - 0x1p-14F);
  return float_of_bits((subnormal & is_subnormal) | (normal & ~is_subnormal) | (half & 0x8000) << 16);
}
