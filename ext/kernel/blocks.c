// In the layouts below, d, m and dmin are float16, and a number in brackets counts bytes.
#include "kernel/blocks.h"

#include "kernel/vector.h"

static inline float half_at(const uint8_t *bytes) {
  return float_of_half((uint32_t)load_le(bytes, 2));
}

// Sixteen bytes hold 32 values: the low nibbles, then the high. `fifths` has a fifth bit for each.
static inline void unpack_nibbles(const uint8_t *restrict bytes, uint32_t fifths,
                                  int *restrict values) {
  for (int i = 0; i < 16; i++) {
    values[i] = bytes[i] & 15;
    values[i + 16] = bytes[i] >> 4;
  }
  for (int i = 0; i < 32; i++) values[i] |= (int)(fifths >> i & 1) << 4;
}

static inline void decode_centred(float d, const uint8_t *nibbles, uint32_t fifths, int centre,
                                  float *restrict out) {
  int values[32];
  unpack_nibbles(nibbles, fifths, values);
  for (int i = 0; i < 32; i++) out[i] = d * (float)(values[i] - centre);
}

static inline void decode_offset(float d, float m, const uint8_t *nibbles, uint32_t fifths,
                                 float *restrict out) {
  int values[32];
  unpack_nibbles(nibbles, fifths, values);
  for (int i = 0; i < 32; i++) out[i] = d * (float)values[i] + m;
}

// d, nibbles[16]
VECTORISED static void decode_q4_0(const uint8_t *block, float *out) {
  decode_centred(half_at(block), block + 2, 0, 8, out);
}

// d, m, nibbles[16]
VECTORISED static void decode_q4_1(const uint8_t *block, float *out) {
  decode_offset(half_at(block), half_at(block + 2), block + 4, 0, out);
}

// d, fifths[4], nibbles[16]
VECTORISED static void decode_q5_0(const uint8_t *block, float *out) {
  decode_centred(half_at(block), block + 6, (uint32_t)load_le(block + 2, 4), 16, out);
}

// d, m, fifths[4], nibbles[16]
VECTORISED static void decode_q5_1(const uint8_t *block, float *out) {
  decode_offset(half_at(block), half_at(block + 2), block + 8, (uint32_t)load_le(block + 4, 4),
                out);
}

// d, values[32]
VECTORISED static void decode_q8_0(const uint8_t *restrict block, float *restrict out) {
  float d = half_at(block);
  for (int i = 0; i < 32; i++) out[i] = d * (float)(int8_t)block[2 + i];
}

// For a K block's group of 16: where its two-bit fields are in 64 bytes, and their shift.
static inline size_t pairs_at(size_t group) { return group / 8 * 32 + group % 2 * 16; }
static inline size_t pairs_shift(size_t group) { return group / 2 % 4 * 2; }

// scale and minimum nibbles[16], pairs[64], d, dmin
VECTORISED static void decode_q2_k(const uint8_t *restrict block, float *restrict out) {
  for (size_t group = 0; group < 16; group++, out += 16) {
    float scale = half_at(block + 80) * (float)(block[group] & 15),
          minimum = half_at(block + 82) * (float)(block[group] >> 4);
    const uint8_t *pairs = block + 16 + pairs_at(group);
    for (int i = 0; i < 16; i++)
      out[i] = scale * (float)(pairs[i] >> pairs_shift(group) & 3) - minimum;
  }
}

// third bits[32], pairs[64], six-bit scales[12], d
VECTORISED static void decode_q3_k(const uint8_t *restrict block, float *restrict out) {
  const uint8_t *scales = block + 96;
  for (size_t group = 0; group < 16; group++, out += 16) {
    int code = (scales[group % 8] >> group / 8 * 4 & 15) |
               (scales[8 + group % 4] >> group / 4 * 2 & 3) << 4;
    float scale = half_at(block + 108) * (float)(code - 32);
    const uint8_t *pairs = block + 32 + pairs_at(group), *thirds = block + group % 2 * 16;
    for (int i = 0; i < 16; i++)
      out[i] =
          scale *
          (float)(((pairs[i] >> pairs_shift(group) & 3) | (thirds[i] >> group / 2 & 1) << 2) - 4);
  }
}

// d, dmin, six-bit scales and minimums[12], fifths[32] if `has_fifths`, nibbles[128]
ALWAYS_INLINE void decode_nibbles_k(const uint8_t *restrict block, bool has_fifths,
                                    float *restrict out) {
  const uint8_t *codes = block + 4, *fifths = block + 16;
  float d = half_at(block), dmin = half_at(block + 2);
  for (size_t group = 0; group < 8; group++, out += 32) {
    float scale = d * (float)(group < 4 ? codes[group] & 63
                                        : (codes[group + 4] & 15) | (codes[group - 4] >> 2 & 48));
    float minimum = dmin * (float)(group < 4 ? codes[group + 4] & 63
                                             : codes[group + 4] >> 4 | (codes[group] >> 2 & 48));
    const uint8_t *nibbles = fifths + (has_fifths ? 32 : 0) + group / 2 * 32;
    for (int i = 0; i < 32; i++)
      out[i] = scale * (float)((nibbles[i] >> group % 2 * 4 & 15) |
                               (has_fifths ? (fifths[i] >> group & 1) << 4 : 0)) -
               minimum;
  }
}

VECTORISED static void decode_q4_k(const uint8_t *block, float *out) {
  decode_nibbles_k(block, false, out);
}
VECTORISED static void decode_q5_k(const uint8_t *block, float *out) {
  decode_nibbles_k(block, true, out);
}

// nibbles[128], high pairs[64], signed scales[16], d
VECTORISED static void decode_q6_k(const uint8_t *restrict block, float *restrict out) {
  for (size_t group = 0; group < 16; group++, out += 16) {
    float scale = half_at(block + 208) * (float)(int8_t)block[192 + group];
    const uint8_t *nibbles = block + group / 8 * 64 + group % 4 * 16,
                  *pairs = block + 128 + pairs_at(group);
    for (int i = 0; i < 16; i++)
      out[i] = scale * (float)(((nibbles[i] >> group / 4 % 2 * 4 & 15) |
                                (pairs[i] >> pairs_shift(group) & 3) << 4) -
                               32);
  }
}

BlockDecoder *block_decoder(const Dtype *dtype) {
  if (dtype->kind != KIND_BLOCK) return NULL;
  switch (dtype - dtypes) {
  case Q4_0: return decode_q4_0;
  case Q4_1: return decode_q4_1;
  case Q5_0: return decode_q5_0;
  case Q5_1: return decode_q5_1;
  case Q8_0: return decode_q8_0;
  case Q2_K: return decode_q2_k;
  case Q3_K: return decode_q3_k;
  case Q4_K: return decode_q4_k;
  case Q5_K: return decode_q5_k;
  case Q6_K: return decode_q6_k;
  default: return NULL;
  }
}
