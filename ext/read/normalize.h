// Turning elements as a file stores them into elements as the `data` column has them, in place.
#pragma once

#include "model/tensor.h"

// A complex number is two scalars: two values in a protobuf field, and two numbers to swap.
static inline size_t scalar_width(const Dtype *dtype) {
  return dtype->part ? dtype->part->size : dtype->size;
}

// `bytes` holds elements that share bytes, the first after `skipped` others. Each gets its own.
void spread_packed(const Dtype *dtype, uint64_t skipped, uint64_t count, uint8_t *bytes);
// Puts right the byte order, negated views, and spare bits.
void normalize_elements(const Encoding *encoding, const Dtype *dtype, uint64_t count,
                        void *elements);
