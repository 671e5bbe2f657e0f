// Every format gives a value as scale * code, with perhaps a minimum added or subtracted. A group
// of 16 or 32 codes shares the scale and the minimum. The formats differ only in how these are
// packed.
//
// In the layouts below, d, m and dmin are float16, and a number in brackets counts bytes.
#include "kernel/blocks.h"

#include <assert.h>

#include "kernel/minifloat.h"

enum { BATCH = 1024, SMALL_GROUP = 16, LARGE_GROUP = 32, K_BLOCK = 256 };

// Where a block is unpacked to. A group's scale is d * scale_factor, and its minimum is
// dmin * minimum_factor. The halves are left as they are, to be decoded many at a time.
typedef struct {
  int8_t *codes;
  uint32_t *d, *dmin;
  int32_t *scale_factors, *minimum_factors;
} Groups;

typedef void Unpacker(const uint8_t *restrict block, Groups out);

typedef enum { NO_MINIMUM, ADDED, SUBTRACTED } Minimum;

typedef struct {
  Unpacker *unpack;
  size_t group;
  bool has_factors;
  Minimum minimum;
} Packing;

ALWAYS_INLINE uint32_t half_at(const uint8_t *bytes) {
  uint16_t half;
  memcpy(&half, bytes, sizeof half);
  return half;
}

// Sixteen bytes are one register on every processor.
typedef uint8_t Bytes __attribute__((vector_size(16)));

ALWAYS_INLINE Bytes bytes_at(const uint8_t *at) {
  Bytes bytes;
  memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

// The same `width` bits of each of sixteen bytes.
ALWAYS_INLINE Bytes fields_at(const uint8_t *at, size_t shift, unsigned width) {
  return bytes_at(at) >> (uint8_t)shift & (uint8_t)((1U << width) - 1);
}

// The sixteen bits of two bytes, as bytes of all ones or all zeros.
ALWAYS_INLINE Bytes masks_at(const uint8_t *at) {
  const Bytes in_first = {1, 2, 4, 8, 16, 32, 64, 128};
  const Bytes in_second = {0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128};
  Bytes bits = (in_first & at[0]) | (in_second & at[1]);
  return (Bytes)(bits == (in_first | in_second));
}

ALWAYS_INLINE void set_codes(Groups out, size_t sixteen, Bytes codes) {
  memcpy(out.codes + sixteen * sizeof codes, &codes, sizeof codes);
}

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

#define EACH_SIXTEEN _Pragma("GCC unroll 16") for (size_t sixteen = 0; sixteen < 16; sixteen++)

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
  for (size_t group = 0; group < K_BLOCK / SMALL_GROUP; group++)
    out.d[group] = half_at(block + 108);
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

ALWAYS_INLINE void decode_halves(const uint32_t *halves, const int32_t *factors, size_t count,
                                 float *out) {
  for (size_t i = 0; i < count; i++) {
    out[i] = minifloat_decode(MINIFLOAT_HALF, halves[i]);
    if (factors) out[i] *= (float)factors[i];
  }
}

// Each stage is a loop over the whole batch, which is long enough to fill the widest registers.
ALWAYS_INLINE void decode_batch(Packing packing, const Dtype *dtype, const uint8_t *block,
                                size_t count, float *restrict out) {
  enum { MOST_GROUPS = BATCH / SMALL_GROUP };
  _Alignas(64) int8_t codes[BATCH];
  _Alignas(64) uint32_t d[MOST_GROUPS], dmin[MOST_GROUPS];
  _Alignas(64) int32_t scale_factors[MOST_GROUPS], minimum_factors[MOST_GROUPS];
  size_t block_elements = dtype->block;
  size_t block_bytes = dtype->size;
  for (size_t at = 0; at < count; at += block_elements, block += block_bytes) {
    size_t group = at / packing.group;
    packing.unpack(block, (Groups){codes + at, d + group, dmin + group, scale_factors + group,
                                   minimum_factors + group});
  }

  _Alignas(64) float scales[MOST_GROUPS], minimums[MOST_GROUPS];
  size_t n_groups = count / packing.group;
  decode_halves(d, packing.has_factors ? scale_factors : NULL, n_groups, scales);
  if (packing.minimum != NO_MINIMUM)
    decode_halves(dmin, packing.has_factors ? minimum_factors : NULL, n_groups, minimums);

  for (size_t group = 0; group < n_groups; group++, out += packing.group) {
    const int8_t *own = codes + group * packing.group;
    _Pragma("GCC unroll 1") for (size_t i = 0; i < packing.group; i++) {
      out[i] = (float)own[i] * scales[group];
      if (packing.minimum == ADDED) out[i] += minimums[group];
      if (packing.minimum == SUBTRACTED) out[i] -= minimums[group];
    }
  }
}

// The loop is static because only such a function can be VECTORISED with every compiler.
#define DECODER(format, ...) \
  VECTORISED static void decode_##format(const Dtype *dtype, const uint8_t *blocks, size_t count, \
                                         float *out) { \
    decode_batch((Packing){unpack_##format, __VA_ARGS__}, dtype, blocks, count, out); \
  } \
  void format##_to_f32(const Dtype *dtype, const void *elements, size_t count, float *out) { \
    assert(count % dtype->block == 0); \
    for (size_t at = 0; at < count; at += BATCH) \
      decode_##format(dtype, (const uint8_t *)elements + dtype_bytes(dtype, at), \
                      min_u64(count - at, BATCH), out + at); \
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
