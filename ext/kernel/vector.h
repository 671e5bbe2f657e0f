// The inner loops are plain C, shaped for the vectoriser. A sum of reals is kept in LANES separate
// parts that are joined in a fixed order, so every processor gives the same bits.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// A lane adds up a run's values four at a step, and then moves the sum into a double. In float32
// that is at most 13 roundings for any term, which keeps a well-conditioned result within 1e-6.
enum { LANES = 16, STEP = 4 * LANES, RUN = 8 * STEP };

// Left rolled, a loop over the lanes is vectorised as a loop, which compilers do far more reliably.
#define EACH_LANE _Pragma("GCC unroll 1") for (size_t lane = 0; lane < LANES; lane++)
#define UNROLL_4 _Pragma("GCC unroll 4")
#define UNROLL_8 _Pragma("GCC unroll 8")

// For a loop whose steps touch no memory in common, where there are too many pointers to check.
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(TENSORS_PORTABLE)
#define HAS_X86_KERNELS
#endif

// Compiles a static function for AVX2 and AVX-512 as well, to be chosen as the library is loaded.
// clang 14 gives the chooser a global name, so no two such functions may share one.
#ifndef HAS_X86_KERNELS
#define VECTORISED
#elif __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#endif

// For whatever a VECTORISED loop calls, which is otherwise compiled for the baseline alone.
#define ALWAYS_INLINE static inline __attribute__((always_inline))

// These give `b` if either is NaN.
#define LOWER(a, b) ((a) < (b) ? (a) : (b))
#define HIGHER(a, b) ((a) > (b) ? (a) : (b))
#define SUM_OF_FOUR(terms) (((terms)[0] + (terms)[1]) + ((terms)[2] + (terms)[3]))

// Processors disagree on the sign and payload of a NaN that comes of arithmetic.
#define WITH_PLAIN_NAN(value) (isnan(value) ? NAN : (value))

ALWAYS_INLINE double sum_of_lanes(const double *lanes) {
  double quarters[4];
  for (size_t i = 0; i < 4; i++) quarters[i] = SUM_OF_FOUR(lanes + 4 * i);
  return SUM_OF_FOUR(quarters);
}

#define FLOAT_SIGN 0x80000000U
#define FLOAT_INFINITY 0x7f800000U
#define FLOAT_NAN 0x7fc00000U
enum { FLOAT_MANTISSA_BITS = 23, FLOAT_BIAS = 127, DOUBLE_MANTISSA_BITS = 52 };

typedef union {
  uint32_t bits;
  float value;
} FloatBits;

typedef union {
  uint64_t bits;
  double value;
} DoubleBits;

ALWAYS_INLINE float float_of_bits(uint32_t bits) { return (FloatBits){.bits = bits}.value; }
ALWAYS_INLINE uint32_t bits_of_float(float value) { return (FloatBits){.value = value}.bits; }
ALWAYS_INLINE double double_of_bits(uint64_t bits) { return (DoubleBits){.bits = bits}.value; }
ALWAYS_INLINE uint64_t bits_of_double(double value) { return (DoubleBits){.value = value}.bits; }

// For logic that is written once for float and double.
#define BITS_OF(value) _Generic(value, float : bits_of_float, double : bits_of_double)(value)
#define ABSOLUTE(value) _Generic(value, float : fabsf, double : fabs)(value)
#define REAL_OF(bits) _Generic(bits, uint32_t : float_of_bits, uint64_t : double_of_bits)(bits)
