// The inner loops are plain C, shaped for the vectoriser: LANES independent sums, in a fixed order,
// so that every processor gives the same result.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { LANES = 16 };

// Left rolled, a loop over the lanes is vectorised as a loop, which compilers do far more reliably.
#define EACH_LANE _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)

// The quick kernels sum in float32, four values at a step, and move to double after each short run.
// That is at most 13 roundings for any term, which keeps a well-conditioned result within 1e-6.
enum { STEP = 4 * LANES, RUN = 8 * STEP };
// Below this, a batch's squares may have underflowed.
#define SMALLEST_QUICK_SUM 0x1p-90

#define ALWAYS_INLINE static inline __attribute__((always_inline))
ALWAYS_INLINE float sum_of_four(float a, float b, float c, float d) { return (a + b) + (c + d); }
ALWAYS_INLINE float lower(float a, float b) { return a < b ? a : b; }
ALWAYS_INLINE float higher(float a, float b) { return a > b ? a : b; }

// How many of `left` elements to take next: whole lanes, until only the odd ones remain.
static inline size_t batch_size(size_t left, size_t most) {
  return left >= most ? most : left >= LANES ? left - left % LANES : left;
}

// Compiles a function for AVX2 and AVX-512 as well, to be chosen as the library is loaded.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(TENSORS_PORTABLE)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

typedef union {
  uint32_t bits;
  float value;
} FloatBits;

static inline float float_of_bits(uint32_t bits) { return (FloatBits){.bits = bits}.value; }
static inline uint32_t bits_of_float(float value) { return (FloatBits){.value = value}.bits; }

// Value `k` of the four that a lane takes at a step. bfloat16 is widened as it is loaded, a pair
// to a word: any order will do that is always the same.
ALWAYS_INLINE float step_value(const void *values, bool is_bfloat16, size_t step, int lane, int k) {
  uint32_t word;
  size_t index =
      is_bfloat16 ? step / 2 + (size_t)(k / 2 * LANES + lane) : step + (size_t)(k * LANES + lane);
  memcpy(&word, (const char *)values + index * sizeof word, sizeof word);
  return float_of_bits(!is_bfloat16 ? word : k % 2 ? word & 0xffff0000 : word << 16);
}

// By masks, with no branches.
static inline float float_of_half(uint32_t half) {
  uint32_t rest = (half & 0x7fff) << 13, exponent = rest & 0x0f800000;
  uint32_t is_special = -(uint32_t)(exponent == 0x0f800000),
           is_subnormal = -(uint32_t)(exponent == 0);
  uint32_t normal = rest + (112U << 23) + (is_special & 112U << 23);
  uint32_t subnormal = bits_of_float(float_of_bits(rest + (113U << 23)) - 0x1p-14F);
  return float_of_bits((subnormal & is_subnormal) | (normal & ~is_subnormal) |
                       (half & 0x8000) << 16);
}
