// Integers in byte buffers, and arithmetic that can't wrap.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a little-endian processor is required");
_Static_assert(sizeof(size_t) == 8, "a 64-bit processor is required");

#define COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))

enum { MAX_VARINT_BYTES = 10 };

static inline uint64_t min_u64(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t max_u64(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }

// Saturates, so that a later comparison with a real size fails.
static inline uint64_t add_capped(uint64_t a, uint64_t b) {
  uint64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? UINT64_MAX : sum;
}

static inline uint64_t multiply_capped(uint64_t a, uint64_t b) {
  uint64_t product;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

static inline uint64_t load_le(const void *bytes, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes, size);
  return value;
}

static inline uint64_t load_be(const void *bytes, size_t size) {
  return __builtin_bswap64(load_le(bytes, size)) >> (64 - 8 * size);
}

// `size` is 1, 2, 4 or 8. The copies have constant sizes, so that each is one instruction.
static inline void store_le(void *out, uint64_t value, size_t size) {
  switch (size) {
  case 1: memcpy(out, &value, 1); break;
  case 2: memcpy(out, &value, 2); break;
  case 4: memcpy(out, &value, 4); break;
  default: memcpy(out, &value, 8);
  }
}

static inline int64_t sign_extend(uint64_t value, unsigned bits) {
  return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

// Returns the bytes used, or 0 if the varint is unfinished or too long.
static inline size_t varint_decode(const uint8_t *bytes, size_t size, uint64_t *value) {
  uint64_t result = 0;
  for (size_t i = 0; i < size && i < MAX_VARINT_BYTES; i++) {
    result |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
    if (bytes[i] < 0x80) {
      *value = result;
      return i + 1;
    }
  }
  return 0;
}

static inline size_t varint_encode(uint64_t value, uint8_t *bytes) {
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
  bytes[size++] = (uint8_t)value;
  return size;
}

static inline size_t varint_size(uint64_t value) {
  return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}
