// The blocks that hold indices into a table of codes. In the layouts below, d is float16, and a
// number in brackets counts bytes.
#include "kernel/blocks.h"
#include "kernel/blocks_shared.h"
#include "kernel/codebooks.h"

typedef uint64_t TwoEntries __attribute__((vector_size(16)));
typedef uint32_t FourEntries __attribute__((vector_size(16)));

#define EACH_LARGE_GROUP UNROLL_8 for (size_t group = 0; group < K_BLOCK / LARGE_GROUP; group++)

// The IQ1 to IQ3 types scale by odd numbers alone.
ALWAYS_INLINE int32_t odd(uint32_t number) { return (int32_t)(2 * number + 1); }

ALWAYS_INLINE uint32_t nibble_at(const uint8_t *nibbles, size_t index) {
  return nibbles[index / 2] >> index % 2 * 4 & 15;
}

// Negates the codes whose bits are set in two bytes.
ALWAYS_INLINE Bytes with_signs(Bytes codes, const uint8_t *signs) {
  Bytes masks = masks_at(signs);
  return (codes ^ masks) - masks;
}

// Of eight signs, seven are stored. The last makes the number of negative codes even.
ALWAYS_INLINE uint8_t complete_signs(uint32_t bits) {
  uint32_t seven = bits & 127;
  return (uint8_t)(seven | (uint32_t)__builtin_parity(seven) << 7);
}

// A group's word has four times seven signs, and then its scale in four bits.
ALWAYS_INLINE void set_by_word(Groups out, size_t sixteen, Bytes codes, const uint8_t *at) {
  uint32_t word = (uint32_t)load_le(at, 4);
  uint32_t own = word >> sixteen % 2 * 14;
  uint8_t signs[] = {complete_signs(own), complete_signs(own >> 7)};
  set_codes(out, sixteen, with_signs(codes, signs));
  out.scale_factors[sixteen / 2] = odd(word >> 28);
}

// d, and for each group: indices[4], word[4]
ALWAYS_INLINE void unpack_iq2_xxs(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / LARGE_GROUP, half_at(block));
  EACH_SIXTEEN {
    const uint8_t *group = block + 2 + sixteen / 2 * 8;
    const uint8_t *indices = group + sixteen % 2 * 2;
    TwoEntries codes = {codebooks.iq2_xxs[indices[0]], codebooks.iq2_xxs[indices[1]]};
    set_by_word(out, sixteen, (Bytes)codes, group + 4);
  }
}

// d, 32 times a nine-bit index and seven signs[64], scale nibbles[8]
ALWAYS_INLINE void unpack_iq2_xs(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / SMALL_GROUP, half_at(block));
  EACH_SIXTEEN {
    uint32_t first = half_at(block + 2 + 4 * sixteen);
    uint32_t second = half_at(block + 4 + 4 * sixteen);
    TwoEntries codes = {codebooks.iq2_xs[first & 511], codebooks.iq2_xs[second & 511]};
    uint8_t signs[] = {complete_signs(first >> 9), complete_signs(second >> 9)};
    set_codes(out, sixteen, with_signs((Bytes)codes, signs));
    out.scale_factors[sixteen] = odd(nibble_at(block + 66, sixteen));
  }
}

// d, indices[32], signs[32], the indices' high pairs[8], scale nibbles[8]
ALWAYS_INLINE void unpack_iq2_s(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / SMALL_GROUP, half_at(block));
  EACH_SIXTEEN {
    const uint8_t *low = block + 2 + 2 * sixteen;
    uint32_t high = nibble_at(block + 66, sixteen);
    TwoEntries codes = {codebooks.iq2_s[low[0] | (high & 3) << 8],
                        codebooks.iq2_s[low[1] | high >> 2 << 8]};
    set_codes(out, sixteen, with_signs((Bytes)codes, block + 34 + 2 * sixteen));
    out.scale_factors[sixteen] = odd(nibble_at(block + 74, sixteen));
  }
}

// Four entries, by the low bytes of their indices and a ninth bit for each.
ALWAYS_INLINE Bytes four_entries(const uint32_t *book, const uint8_t *low, uint32_t ninths) {
  return (Bytes)(FourEntries){
      book[low[0] | (ninths << 8 & 256)], book[low[1] | (ninths << 7 & 256)],
      book[low[2] | (ninths << 6 & 256)], book[low[3] | (ninths << 5 & 256)]};
}

// d, indices[64], a word for each group[32]
ALWAYS_INLINE void unpack_iq3_xxs(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / LARGE_GROUP, half_at(block));
  EACH_SIXTEEN {
    Bytes codes = four_entries(codebooks.iq3_xxs, block + 2 + 4 * sixteen, 0);
    set_by_word(out, sixteen, codes, block + 66 + sixteen / 2 * 4);
  }
}

// d, indices[64], their ninth bits[8], signs[32], scale nibbles[4]
ALWAYS_INLINE void unpack_iq3_s(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / LARGE_GROUP, half_at(block));
  EACH_SIXTEEN {
    uint32_t ninths = nibble_at(block + 66, sixteen);
    Bytes codes = four_entries(codebooks.iq3_s, block + 2 + 4 * sixteen, ninths);
    set_codes(out, sixteen, with_signs(codes, block + 74 + 2 * sixteen));
  }
  EACH_LARGE_GROUP out.scale_factors[group] = odd(nibble_at(block + 106, group));
}

// Each IQ1 entry is moved up by an eighth, or down. This gives that step for its eight codes.
ALWAYS_INLINE uint64_t iq1_step(bool is_down) { return is_down ? UINT64_MAX : UINT64_MAX / 255; }

// d, indices[32], and 16 bits for each group: its indices' high three bits, three of scale, a step
ALWAYS_INLINE void unpack_iq1_s(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / LARGE_GROUP, half_at(block));
  EACH_SIXTEEN {
    const uint8_t *low = block + 2 + 2 * sixteen;
    uint32_t bits = half_at(block + 34 + sixteen / 2 * 2);
    uint32_t high = bits >> sixteen % 2 * 6;
    TwoEntries codes = {codebooks.iq1[low[0] | (high & 7) << 8],
                        codebooks.iq1[low[1] | (high >> 3 & 7) << 8]};
    TwoEntries steps = {iq1_step(bits >> 15), iq1_step(bits >> 15)};
    set_codes(out, sixteen, (Bytes)codes + (Bytes)steps);
    out.scale_factors[sixteen / 2] = odd(bits >> 12 & 7);
  }
}

// indices[32], a nibble for each with its high three bits and its step[16], and four times 16 bits:
// four scales of three bits, and a nibble of d
ALWAYS_INLINE void unpack_iq1_m(const uint8_t *restrict block, Groups out) {
  uint32_t d = 0;
  for (size_t i = 0; i < 4; i++) d |= half_at(block + 48 + 2 * i) >> 12 << 4 * i;
  set_d(out, K_BLOCK / SMALL_GROUP, d);
  EACH_SIXTEEN {
    const uint8_t *low = block + 2 * sixteen;
    uint32_t high = block[32 + sixteen];
    TwoEntries codes = {codebooks.iq1[low[0] | (high & 7) << 8],
                        codebooks.iq1[low[1] | (high >> 4 & 7) << 8]};
    TwoEntries steps = {iq1_step(high & 8), iq1_step(high & 128)};
    set_codes(out, sixteen, (Bytes)codes + (Bytes)steps);
    out.scale_factors[sixteen] = odd(half_at(block + 48 + sixteen / 4 * 2) >> sixteen % 4 * 3 & 7);
  }
}

static const int8_t iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
// Twice the values of float4_e2m1fn, so that their scales are halved.
static const int8_t fp4_levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// This is one instruction, which clang finds in the loop and gcc must be told of.
ALWAYS_INLINE Bytes look_up(const int8_t *levels, Bytes nibbles) {
  Bytes table = bytes_at((const uint8_t *)levels);
#ifdef __clang__
  Bytes codes = {0};
  for (size_t i = 0; i < sizeof codes; i++) codes[i] = table[nibbles[i]];
  return codes;
#else
  return __builtin_shuffle(table, nibbles);
#endif
}

// Sixteen bytes hold a group's indices: the low nibbles, then the high.
ALWAYS_INLINE void unpack_levels(const int8_t *levels, const uint8_t *nibbles, size_t group,
                                 Groups out) {
  set_codes(out, 2 * group, look_up(levels, fields_at(nibbles, 0, 4)));
  set_codes(out, 2 * group + 1, look_up(levels, fields_at(nibbles, 4, 4)));
}

// d, nibbles[16]
ALWAYS_INLINE void unpack_iq4_nl(const uint8_t *restrict block, Groups out) {
  *out.d = half_at(block);
  unpack_levels(iq4_levels, block + 2, 0, out);
}

// d, the scales' high pairs[2] and low nibbles[4], nibbles[128]
ALWAYS_INLINE void unpack_iq4_xs(const uint8_t *restrict block, Groups out) {
  set_d(out, K_BLOCK / LARGE_GROUP, half_at(block));
  EACH_LARGE_GROUP {
    uint32_t high = half_at(block + 2) >> 2 * group & 3;
    out.scale_factors[group] = (int32_t)(nibble_at(block + 4, group) | high << 4) - 32;
    unpack_levels(iq4_levels, block + 8 + 16 * group, group, out);
  }
}

// the scale's exponent[1], nibbles[16]. ggml takes 255 as a power of two like the others.
ALWAYS_INLINE void unpack_mxfp4(const uint8_t *restrict block, Groups out) {
  uint32_t exponent = block[0];
  uint32_t as_subnormal = 1U << (FLOAT_MANTISSA_BITS - 2 + exponent % 2);
  *out.d = exponent < 2 ? as_subnormal : (exponent - 1) << FLOAT_MANTISSA_BITS;
  unpack_levels(fp4_levels, block + 1, 0, out);
}

// float8_e4m3fn scales[4], nibbles[32]. Eight bytes hold a group: the low nibbles, then the high.
// ggml drops a scale's sign, and takes the positive NaN as zero.
ALWAYS_INLINE void unpack_nvfp4(const uint8_t *restrict block, Groups out) {
  const Minifloat halved = {.bits = 8, .mantissa_bits = 3, .bias = 8, .specials = SPECIALS_NONE};
  for (size_t group = 0; group < 4; group++) {
    uint32_t code = block[group] == 127 ? 0 : block[group] & 127;
    out.d[group] = bits_of_float(minifloat_decode(halved, code));
  }
  UNROLL_8 for (size_t group = 0; group < 4; group++) {
    uint64_t nibbles = load_le(block + 4 + 8 * group, 8);
    set_codes(out, group, look_up(fp4_levels, (Bytes)(TwoEntries){nibbles, nibbles >> 4} & 15));
  }
}

#define CODEBOOK_DECODER(format, size, bits) \
  DECODER(format, .group = (size), .has_factors = true, .fraction_bits = (bits), \
          .prepare = codebooks_prepare)

CODEBOOK_DECODER(iq1_s, LARGE_GROUP, 3)
CODEBOOK_DECODER(iq1_m, SMALL_GROUP, 3)
CODEBOOK_DECODER(iq2_xxs, LARGE_GROUP, 3)
CODEBOOK_DECODER(iq2_xs, SMALL_GROUP, 3)
CODEBOOK_DECODER(iq2_s, SMALL_GROUP, 3)
CODEBOOK_DECODER(iq3_xxs, LARGE_GROUP, 2)
CODEBOOK_DECODER(iq3_s, LARGE_GROUP, 0)
DECODER(iq4_nl, .group = LARGE_GROUP)
DECODER(iq4_xs, .group = LARGE_GROUP, .has_factors = true)
DECODER(mxfp4, .group = LARGE_GROUP, .has_float_d = true)
DECODER(nvfp4, .group = SMALL_GROUP, .has_float_d = true)
