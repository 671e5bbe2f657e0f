// The bytes of one of HDF5's structures, taken field by field. Numbers are little-endian.
// Running past the end sticks, and gives zeros: take freely, then call fields_ok once.
#pragma once

#include "base/error.h"

typedef struct {
  Text rest;        // borrowed
  uint64_t address; // of `rest`, in the file
  bool is_overrun;
} Fields;

static inline Fields fields_part(Fields *fields, uint64_t size) {
  if (size > fields->rest.size) {
    fields->is_overrun = true;
    size = fields->rest.size;
  }
  Fields part = {text_head(fields->rest, size), fields->address, fields->is_overrun};
  fields->rest = text_from(fields->rest, size);
  fields->address += size;
  return part;
}

static inline Text fields_text(Fields *fields, uint64_t size) {
  return fields_part(fields, size).rest;
}

static inline void fields_skip(Fields *fields, uint64_t size) { fields_part(fields, size); }

// A number of more than 8 bytes counts as an overrun.
static inline uint64_t fields_number(Fields *fields, uint64_t size) {
  Text bytes = fields_text(fields, size);
  if (size > sizeof(uint64_t)) fields->is_overrun = true;
  return fields->is_overrun ? 0 : load_le(bytes.data, size);
}

// All ones, at any width, stands for no number, and gives UINT64_MAX.
static inline uint64_t fields_number_or_none(Fields *fields, uint64_t size) {
  uint64_t number = fields_number(fields, size);
  return (uint64_t)__builtin_popcountll(number) == 8 * size ? UINT64_MAX : number;
}

static inline bool fields_ok(const Fields *fields, const char *structure, Error *error) {
  return !fields->is_overrun ||
         malformed(error, "the %s before address %" PRIu64 " is too short for its fields",
                   structure, fields->address);
}

static inline uint64_t padded_to_8(uint64_t size) { return add_capped(size, 7) & ~(uint64_t)7; }

static inline unsigned floor_log2(uint64_t value) {
  return 63 - (unsigned)__builtin_clzll(value | 1);
}

// The width of a field that must be able to hold this number.
static inline unsigned bytes_to_hold(uint64_t most) { return floor_log2(most) / 8 + 1; }

static inline Text text_before_nul(Text text) {
  return text_head(text, strnlen(text.data, text.size));
}
