// What the decoders of GGUF's blocks share. Every format gives a value as scale * code, with
// perhaps a minimum added or subtracted. A group of 16 or 32 codes shares the scale and the
// minimum. The formats differ only in how these are packed.
#pragma once

#include <assert.h>

#include "kernel/minifloat.h"

enum { BATCH = 4096, SMALL_GROUP = 16, LARGE_GROUP = 32, K_BLOCK = 256 };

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
  bool has_float_d;       // d is the bits of a float32, with no factor
  unsigned fraction_bits; // of the scale factors
  void (*prepare)(void);  // optional: what must be done before unpacking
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

#define EACH_SIXTEEN _Pragma("GCC unroll 16") for (size_t sixteen = 0; sixteen < 16; sixteen++)

// Gives the block's d to each of its groups.
ALWAYS_INLINE void set_d(Groups out, size_t n_groups, uint32_t d) {
  for (size_t group = 0; group < n_groups; group++) out.d[group] = d;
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
  if (packing.prepare) packing.prepare();
  size_t block_elements = dtype->block;
  size_t block_bytes = dtype->size;
  for (size_t at = 0; at < count; at += block_elements, block += block_bytes) {
    size_t group = at / packing.group;
    packing.unpack(block, (Groups){codes + at, d + group, dmin + group, scale_factors + group,
                                   minimum_factors + group});
  }

  _Alignas(64) float scales[MOST_GROUPS], minimums[MOST_GROUPS];
  size_t n_groups = count / packing.group;
  if (packing.has_float_d)
    memcpy(scales, d, n_groups * sizeof *scales);
  else
    decode_halves(d, packing.has_factors ? scale_factors : NULL, n_groups, scales);
  for (size_t group = 0; packing.fraction_bits && group < n_groups; group++)
    scales[group] /= (float)(1U << packing.fraction_bits);
  if (packing.minimum != NO_MINIMUM)
    decode_halves(dmin, packing.has_factors ? minimum_factors : NULL, n_groups, minimums);

  // Widened group by group, codes would fill only half of the widest registers.
  for (size_t i = 0; i < count; i++) out[i] = codes[i];
  for (size_t group = 0; group < n_groups; group++, out += packing.group) {
    _Pragma("GCC unroll 1") for (size_t i = 0; i < packing.group; i++) {
      out[i] *= scales[group];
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
