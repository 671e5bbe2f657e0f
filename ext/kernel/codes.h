// Codes of 2, 4 or 8 bits: taking them out of the words that hold them, and looking them up. Any
// thread may call these.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Where neighbouring codes lie.
typedef enum {
  PACKED_LOW_FIRST,   // in one byte, from its low bits up
  PACKED_HIGH_FIRST,  // 4 bits: in one byte, from its high bits down
  PACKED_EVENS_FIRST, // 4 bits: the nibbles of a 32-bit word hold codes 0, 2, 4, 6, 1, 3, 5, 7
  PACKED_DOWN,        // a 32-bit word holds those of one column, from its low bits up
} Packing;

// Gives each code a byte. For any packing but PACKED_DOWN; `size` is in bytes, and is whole words.
void spread_codes(const void *packed, size_t size, unsigned bits, Packing packing, uint8_t *out);
// The code that starts at bit `shift` of each word.
void pick_codes(const uint32_t *words, size_t count, unsigned shift, unsigned bits, uint8_t *out);
// The codebook has 16 entries or more, and every code is less than their number.
void look_up_codes(const uint8_t *codes, size_t count, const float *codebook, size_t n_entries,
                   float *out);
