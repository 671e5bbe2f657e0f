// The blocks that hold their codes outright. In the layouts below, d, m and dmin are float16, and a
// number in brackets counts bytes.
#include "kernel/blocks.h"

#include "kernel/blocks_shared.h"

// Sixteen bytes hold 32 codes: the low nibbles, then the high. `fifths`, unless it is NULL, has a
// fifth bit for each.
ALWAYS_INLINE void unpack_nibbles(const uint8_t *nibbles, const uint8_t *fifths, uint8_t centre,
                                  Groups out) {
  UNROLL_8 for (size_t half = 0; half < 2; half++) {
    Bytes codes = fields_at(nibbles, 4 * half, 4);
    if (fifths) codes |= masks_at(fifths + 2 * half) & 16;
    set_codes(out, half, codes - centre);
  }
}

// d, nibbles[16]
ALWAYS_INLINE void unpack_q4_0(const uint8_t *restrict block, Groups out) {
  *out.d = half_at(block);
  unpack_nibbles(block + 2, NULL, 8, out);
}

// d, m, nibbles[16]
ALWAYS_INLINE void unpack_q4_1(const uint8_t *restrict block, Groups out) {
  *out.d = half_at(block);
  *out.dmin = half_at(block + 2);
  unpack_nibbles(block + 4, NULL, 0, out);
}

// d, fifths[4], nibbles[16]
ALWAYS_INLINE void unpack_q5_0(const uint8_t *restrict block, Groups out) {
  *out.d = half_at(block);
  unpack_nibbles(block + 6, block + 2, 16, out);
}

// d, m, fifths[4], nibbles[16]
ALWAYS_INLINE void unpack_q5_1(const uint8_t *restrict block, Groups out) {
  *out.d = half_at(block);
  *out.dmin = half_at(block + 2);
  unpack_nibbles(block + 8, block + 4, 0, out);
}

// d, codes[32]
ALWAYS_INLINE void unpack_q8_0(const uint8_t *restrict block, Groups out) {
  *out.d = half_at(block);
  memcpy(out.codes, block + 2, LARGE_GROUP);
}

// d, a sum that only products use, codes[32]
ALWAYS_INLINE void unpack_q8_1(const uint8_t *restrict block, Groups out) {
  *out.d = half_at(block);
  memcpy(out.codes, block + 4, LARGE_GROUP);
}

// d, a bit for each of 128 codes, which is set for 1 and clear for -1
ALWAYS_INLINE void unpack_q1_0(const uint8_t *restrict block, Groups out) {
  set_d(out, 4, half_at(block));
  UNROLL_8 for (size_t sixteen = 0; sixteen < 8; sixteen++)
      set_codes(out, sixteen, (masks_at(block + 2 + 2 * sixteen) & 2) - 1);
}

// d, pairs[16], each byte with four neighbouring codes
ALWAYS_INLINE void unpack_q2_0(const uint8_t *restrict block, Groups out) {
  set_d(out, 2, half_at(block));
  for (size_t byte = 0; byte < 16; byte++)
    for (size_t i = 0; i < 4; i++)
      out.codes[4 * byte + i] = (int8_t)((block[2 + byte] >> 2 * i & 3) - 1);
}

// In a K block, each 32 bytes of pairs[64] hold 128 two-bit fields, lowest bits first.
ALWAYS_INLINE Bytes pairs_of(const uint8_t *pairs, size_t sixteen) {
  return fields_at(pairs + sixteen / 8 * 32 + sixteen % 2 * 16, sixteen / 2 % 4 * 2, 2);
}

// In a K block, 32 bytes hold one bit of each of the 256 codes, lowest bits first.
ALWAYS_INLINE Bytes top_bits_of(const uint8_t *bits, size_t sixteen) {
  return fields_at(bits + sixteen % 2 * 16, sixteen / 2, 1);
}

// scale and minimum nibbles[16], pairs[64], d, dmin
ALWAYS_INLINE void unpack_q2_k(const uint8_t *restrict block, Groups out) {
  EACH_SIXTEEN set_codes(out, sixteen, pairs_of(block + 16, sixteen));
  for (size_t group = 0; group < K_BLOCK / SMALL_GROUP; group++) {
    out.d[group] = half_at(block + 80);
    out.dmin[group] = half_at(block + 82);
    out.scale_factors[group] = block[group] & 15;
    out.minimum_factors[group] = block[group] >> 4;
  }
}

// third bits[32], pairs[64], the scales' low nibbles[8] and high pairs[4], d
ALWAYS_INLINE void unpack_q3_k(const uint8_t *restrict block, Groups out) {
  EACH_SIXTEEN {
    Bytes codes = pairs_of(block + 32, sixteen) | top_bits_of(block, sixteen) << 2;
    set_codes(out, sixteen, codes - 4);
    int low = block[96 + sixteen % 8] >> sixteen / 8 * 4 & 15;
    int high = block[104 + sixteen % 4] >> sixteen / 4 * 2 & 3;
    out.scale_factors[sixteen] = (low | high << 4) - 32;
  }
  set_d(out, K_BLOCK / SMALL_GROUP, half_at(block + 108));
}

// d, dmin, six-bit scales and minimums[12]. The first four of each have a byte to themselves. The
// last four share a byte for their low nibbles, and have their high pairs atop the first four.
ALWAYS_INLINE void unpack_k_head(const uint8_t *restrict block, Groups out) {
  const uint8_t *scales = block + 4;
  const uint8_t *minimums = block + 8;
  const uint8_t *shared = block + 12;
  for (size_t i = 0; i < 4; i++) {
    out.scale_factors[i] = scales[i] & 63;
    out.minimum_factors[i] = minimums[i] & 63;
    out.scale_factors[4 + i] = (shared[i] & 15) | scales[i] >> 6 << 4;
    out.minimum_factors[4 + i] = shared[i] >> 4 | minimums[i] >> 6 << 4;
  }
  for (size_t group = 0; group < K_BLOCK / LARGE_GROUP; group++) {
    out.d[group] = half_at(block);
    out.dmin[group] = half_at(block + 2);
  }
}

// Each 32 bytes hold 64 codes: the low nibbles, then the high.
ALWAYS_INLINE Bytes k_nibbles_of(const uint8_t *nibbles, size_t sixteen) {
  return fields_at(nibbles + sixteen / 4 * 32 + sixteen % 2 * 16, sixteen / 2 % 2 * 4, 4);
}

// head[16], nibbles[128]
ALWAYS_INLINE void unpack_q4_k(const uint8_t *restrict block, Groups out) {
  unpack_k_head(block, out);
  EACH_SIXTEEN set_codes(out, sixteen, k_nibbles_of(block + 16, sixteen));
}

// head[16], fifths[32], nibbles[128]
ALWAYS_INLINE void unpack_q5_k(const uint8_t *restrict block, Groups out) {
  unpack_k_head(block, out);
  EACH_SIXTEEN {
    Bytes fifths = top_bits_of(block + 16, sixteen);
    set_codes(out, sixteen, k_nibbles_of(block + 48, sixteen) | fifths << 4);
  }
}

// nibbles[128], high pairs[64], signed scales[16], d. Each 64 bytes of nibbles hold 128 codes.
ALWAYS_INLINE void unpack_q6_k(const uint8_t *restrict block, Groups out) {
  EACH_SIXTEEN {
    Bytes low = fields_at(block + sixteen / 8 * 64 + sixteen % 4 * 16, sixteen / 4 % 2 * 4, 4);
    Bytes high = pairs_of(block + 128, sixteen);
    set_codes(out, sixteen, (low | high << 4) - 32);
  }
  for (size_t group = 0; group < K_BLOCK / SMALL_GROUP; group++) {
    out.d[group] = half_at(block + 208);
    out.scale_factors[group] = (int)(int8_t)block[192 + group];
  }
}

// d as a float32, codes[256], sums that only products use[32]
ALWAYS_INLINE void unpack_q8_k(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / LARGE_GROUP, (uint32_t)load_le(block, 4));
  memcpy(out.codes, block + 4, K_BLOCK);
}

// Each byte is a fraction of 256, and holds up to five codes as its leading digits in base three.
ALWAYS_INLINE void unpack_ternary(const uint8_t *restrict bytes, size_t count, size_t n_digits,
                                  int8_t *codes) {
  static const uint8_t powers[] = {1, 3, 9, 27, 81};
  UNROLL_8 for (size_t digit = 0; digit < n_digits; digit++) {
    for (size_t i = 0; i < count; i++) {
      uint8_t fraction = (uint8_t)(bytes[i] * powers[digit]);
      codes[digit * count + i] = (int8_t)((fraction * 3 >> 8) - 1);
    }
  }
}

// five digits[32], five digits[16], four digits[4], d
ALWAYS_INLINE void unpack_tq1_0(const uint8_t *restrict block, Groups out) {
  unpack_ternary(block, 32, 5, out.codes);
  unpack_ternary(block + 32, 16, 5, out.codes + 160);
  unpack_ternary(block + 48, 4, 4, out.codes + 240);
  set_d(out, K_BLOCK / LARGE_GROUP, half_at(block + 52));
}

// pairs[64], d
ALWAYS_INLINE void unpack_tq2_0(const uint8_t *restrict block, Groups out) {
  EACH_SIXTEEN set_codes(out, sixteen, pairs_of(block, sixteen) - 1);
  set_d(out, K_BLOCK / LARGE_GROUP, half_at(block + 64));
}

DECODER(q4_0, .group = LARGE_GROUP)
DECODER(q4_1, .group = LARGE_GROUP, .minimum = ADDED)
DECODER(q5_0, .group = LARGE_GROUP)
DECODER(q5_1, .group = LARGE_GROUP, .minimum = ADDED)
DECODER(q8_0, .group = LARGE_GROUP)
DECODER(q2_k, .group = SMALL_GROUP, .has_factors = true, .minimum = SUBTRACTED)
DECODER(q3_k, .group = SMALL_GROUP, .has_factors = true)
DECODER(q4_k, .group = LARGE_GROUP, .has_factors = true, .minimum = SUBTRACTED)
DECODER(q5_k, .group = LARGE_GROUP, .has_factors = true, .minimum = SUBTRACTED)
DECODER(q6_k, .group = SMALL_GROUP, .has_factors = true)
DECODER(q8_1, .group = LARGE_GROUP)
DECODER(q1_0, .group = LARGE_GROUP)
DECODER(q2_0, .group = LARGE_GROUP)
DECODER(q8_k, .group = LARGE_GROUP, .has_float_d = true)
DECODER(tq1_0, .group = LARGE_GROUP)
DECODER(tq2_0, .group = LARGE_GROUP)
