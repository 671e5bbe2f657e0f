#include "kernel/f16c.h"

#include "kernel/vector.h"

#ifdef HAS_X86_KERNELS
#include <cpuid.h>
#include <immintrin.h>

#define WITH_F16C __attribute__((target("avx2,f16c")))

enum { HALF_MAGNITUDE = 0x7fff, HALF_INFINITY = 0x7c00, HALF_QUIET_NAN = 0x7e00, WIDTH = 8 };

// Set as the library is loaded, and constant from then on.
static bool has_f16c;

__attribute__((constructor)) static void detect_f16c(void) {
  unsigned eax, ebx, ecx, edx;
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx))
    has_f16c = ecx & bit_F16C;
}

// Whether any magnitude is at least `first` and below `end`.
VECTORISED static bool has_any(const uint16_t *halves, size_t count, uint16_t first, uint16_t end) {
  uint16_t nearest = UINT16_MAX;
  for (size_t i = 0; i < count; i++) {
    uint16_t beyond_first = (uint16_t)((halves[i] & HALF_MAGNITUDE) - first);
    nearest = LOWER(nearest, beyond_first);
  }
  return nearest < end - first;
}

WITH_F16C static void decode_vectors(const uint16_t *halves, size_t count, float *out) {
  UNROLL_8 for (size_t at = 0; at < count; at += WIDTH) {
    __m128i vector = _mm_loadu_si128((const __m128i *)(halves + at));
    _mm256_storeu_ps(out + at, _mm256_cvtph_ps(vector));
  }
}

WITH_F16C static void encode_vectors(const float *values, size_t count, uint16_t *out) {
  UNROLL_8 for (size_t at = 0; at < count; at += WIDTH) {
    __m128i vector = _mm256_cvtps_ph(_mm256_loadu_ps(values + at), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128((__m128i *)(out + at), vector);
  }
}

// The instruction would make a signalling NaN quiet.
size_t f16c_decode(const uint16_t *halves, size_t count, float *out) {
  count -= count % WIDTH;
  if (!has_f16c || has_any(halves, count, HALF_INFINITY + 1, HALF_QUIET_NAN)) return 0;
  decode_vectors(halves, count, out);
  return count;
}

// The instruction hides an overflow as infinity, and keeps part of a NaN's payload.
size_t f16c_encode(const float *values, size_t count, uint16_t *out) {
  if (!has_f16c) return 0;
  count -= count % WIDTH;
  encode_vectors(values, count, out);
  return has_any(out, count, HALF_INFINITY, HALF_MAGNITUDE + 1) ? 0 : count;
}

#else

size_t f16c_decode(const uint16_t *halves, size_t count, float *out) {
  (void)halves;
  (void)count;
  (void)out;
  return 0;
}

size_t f16c_encode(const float *values, size_t count, uint16_t *out) {
  (void)values;
  (void)count;
  (void)out;
  return 0;
}

#endif
