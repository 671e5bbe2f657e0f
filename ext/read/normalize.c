#include "read/normalize.h"

// From the back, so that no byte is overwritten before it is used.
void spread_packed(const Dtype *dtype, uint64_t skipped, uint64_t count, uint8_t *bytes) {
  enum { STEP = 512 };
  unsigned bits = dtype->bits, per_byte = 8 / bits;
  for (uint64_t end = count; end > 0;) {
    uint64_t start = end > STEP ? end - STEP : 0;
    const uint8_t *packed = bytes + (skipped + start) / per_byte;
    size_t lead = (skipped + start) % per_byte;
    size_t n_packed = divide_up(lead + end - start, per_byte);
    uint8_t spread[STEP + 8];
    if (per_byte == 2) {
      for (size_t i = 0; i < n_packed; i++) {
        spread[2 * i] = packed[i];
        spread[2 * i + 1] = packed[i] >> 4;
      }
    } else {
      for (size_t i = 0; i < n_packed * per_byte; i++)
        spread[i] = packed[i / per_byte] >> i % per_byte * bits;
    }
    memcpy(bytes + start, spread + lead, end - start);
    end = start;
  }
}

#define DEFINE_SWAP(bits) \
  static void swap_##bits(uint8_t *bytes, size_t size) { \
    for (size_t at = 0; at < size; at += (bits) / 8) { \
      uint##bits##_t value; \
      memcpy(&value, bytes + at, sizeof value); \
      value = __builtin_bswap##bits(value); \
      memcpy(bytes + at, &value, sizeof value); \
    } \
  }

DEFINE_SWAP(16)
DEFINE_SWAP(32)
DEFINE_SWAP(64)

static void swap_bytes(const Dtype *dtype, uint8_t *bytes, size_t size) {
  if (dtype->kind == KIND_BLOCK) {
    for (size_t block = 0; block < size; block += dtype->size)
      swap_16(bytes + block + dtype->halves_at, 2 * (size_t)dtype->n_halves);
    return;
  }
  switch (scalar_width(dtype)) {
  case 2: swap_16(bytes, size); break;
  case 4: swap_32(bytes, size); break;
  case 8: swap_64(bytes, size); break;
  default: break;
  }
}

// A float's sign is the top bit of its last byte.
static void negate(const Encoding *encoding, const Dtype *dtype, uint8_t *bytes, size_t size) {
  for (size_t at = 0; at < size; at += dtype->size) {
    if (encoding->negates_real) bytes[at + scalar_width(dtype) - 1] ^= 0x80;
    if (encoding->negates_imaginary && dtype->part) bytes[at + dtype->size - 1] ^= 0x80;
  }
}

// Equal values must give equal bytes, whatever a writer left in the spare bits.
static void clean_spare_bits(const Dtype *dtype, uint8_t *bytes, size_t size) {
  if (dtype->kind == KIND_BOOL) {
    for (size_t i = 0; i < size; i++) bytes[i] = bytes[i] != 0;
    return;
  }
  uint8_t mask = (uint8_t)((1U << dtype->bits) - 1);
  uint8_t sign = dtype->kind == KIND_SIGNED ? mask / 2 + 1 : 0;
  for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)(((bytes[i] & mask) ^ sign) - sign);
}

void normalize_elements(const Encoding *encoding, const Dtype *dtype, uint64_t count,
                        void *elements) {
  size_t size = dtype_bytes(dtype, count);
  if (encoding->is_big_endian) swap_bytes(dtype, elements, size);
  if (encoding->negates_real || encoding->negates_imaginary)
    negate(encoding, dtype, elements, size);
  if (dtype_is_number(dtype) && dtype->bits < 8) clean_spare_bits(dtype, elements, size);
}
