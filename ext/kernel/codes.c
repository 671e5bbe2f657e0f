#include "kernel/codes.h"

#include "kernel/vector.h"

#ifdef HAS_X86_KERNELS
#include <immintrin.h>
#endif

// These build the bytes of several codes as one little-endian number, which needs no shuffles.

VECTORISED static void spread_nibbles(const uint8_t *restrict bytes, size_t count, Packing packing,
                                      uint8_t *restrict out) {
  bool is_high_first = packing == PACKED_HIGH_FIRST;
  for (size_t i = 0; i < count; i++) {
    uint16_t byte = bytes[i];
    uint16_t low_first = (uint16_t)(byte | byte << 4),
             high_first = (uint16_t)(byte >> 4 | byte << 8);
    uint16_t codes = (is_high_first ? high_first : low_first) & 0x0f0f;
    memcpy(out + i * sizeof codes, &codes, sizeof codes);
  }
}

VECTORISED static void spread_pairs(const uint8_t *restrict bytes, size_t count,
                                    uint8_t *restrict out) {
  for (size_t i = 0; i < count; i++) {
    uint32_t byte = bytes[i];
    uint32_t codes = (byte | byte << 6 | byte << 12 | byte << 18) & 0x03030303;
    memcpy(out + i * sizeof codes, &codes, sizeof codes);
  }
}

VECTORISED static void spread_evens_first(const uint32_t *restrict words, size_t count,
                                          uint8_t *restrict out) {
  for (size_t i = 0; i < count; i++) {
    // Each byte goes to the place of its first code, and then its second code moves up.
    uint64_t word = words[i];
    uint64_t bytes =
        (word & 0xff) | (word >> 8 & 0xff00) | (word & 0xff00) << 24 | word >> 24 << 40;
    uint64_t codes = (bytes & 0x00000f0f00000f0f) | (bytes & 0x0000f0f00000f0f0) << 12;
    memcpy(out + i * sizeof codes, &codes, sizeof codes);
  }
}

void spread_codes(const void *packed, size_t size, unsigned bits, Packing packing, uint8_t *out) {
  if (packing == PACKED_EVENS_FIRST)
    spread_evens_first(packed, size / sizeof(uint32_t), out);
  else if (bits == 4)
    spread_nibbles(packed, size, packing, out);
  else if (bits == 2)
    spread_pairs(packed, size, out);
  else
    memcpy(out, packed, size);
}

VECTORISED static void pick(const uint32_t *restrict words, size_t count, unsigned shift,
                            uint32_t mask, uint8_t *restrict out) {
  for (size_t i = 0; i < count; i++) out[i] = (uint8_t)(words[i] >> shift & mask);
}

void pick_codes(const uint32_t *words, size_t count, unsigned shift, unsigned bits, uint8_t *out) {
  pick(words, count, shift, (1U << bits) - 1, out);
}

#ifdef HAS_X86_KERNELS
// Sixteen entries fit in two registers, which compilers don't see. Returns how many it has done.
__attribute__((target("avx2"))) static size_t look_up_nibbles(const uint8_t *codes, size_t count,
                                                              const float *codebook, float *out) {
  enum { WIDTH = 8, FOURTH_BIT_TO_SIGN = 28 };
  __m256 lower = _mm256_loadu_ps(codebook), upper = _mm256_loadu_ps(codebook + WIDTH);
  size_t done = 0;
  for (; done + WIDTH <= count; done += WIDTH) {
    __m256i index = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(codes + done)));
    __m256 is_upper = _mm256_castsi256_ps(_mm256_slli_epi32(index, FOURTH_BIT_TO_SIGN));
    __m256 if_lower = _mm256_permutevar8x32_ps(lower, index);
    __m256 if_upper = _mm256_permutevar8x32_ps(upper, index);
    _mm256_storeu_ps(out + done, _mm256_blendv_ps(if_lower, if_upper, is_upper));
  }
  return done;
}
#endif

void look_up_codes(const uint8_t *codes, size_t count, const float *codebook, size_t n_entries,
                   float *out) {
  size_t done = 0;
#ifdef HAS_X86_KERNELS
  if (n_entries == 16 && __builtin_cpu_supports("avx2"))
    done = look_up_nibbles(codes, count, codebook, out);
#else
  (void)n_entries;
#endif
  for (; done < count; done++) out[done] = codebook[codes[done]];
}
