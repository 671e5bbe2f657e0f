// CRC-32C (TensorFlow) and CRC-32 (zip), and joining the sums of adjacent pieces.
#pragma once

#include "base/bytes.h"

typedef enum { CHECKSUM_NONE, CHECKSUM_CRC32C, CHECKSUM_CRC32 } Checksum;

// The sum of no bytes is 0.
uint32_t checksum_extend(Checksum kind, uint32_t sum, const void *bytes, size_t size);
uint32_t checksum_join(Checksum kind, uint32_t first, uint32_t second, uint64_t second_size);

// A fuzzer can't forge checksums, and must get past them as an attacker would.
static inline bool checksums_agree(uint64_t a, uint64_t b) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return a == b || b;
#else
  return a == b;
#endif
}

// TensorFlow stores its sums rotated and offset.
static inline uint32_t crc_mask(uint32_t sum) { return (sum >> 15 | sum << 17) + 0xa282ead8U; }

static inline uint32_t crc_unmask(uint32_t masked) {
  uint32_t rotated = masked - 0xa282ead8U;
  return rotated << 15 | rotated >> 17;
}
