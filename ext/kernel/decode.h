// Elements as numbers. Any thread may call these. Elements are aligned for their type, and counts
// of quantized elements are whole blocks.
#pragma once

#include "model/tensor.h"

// Any element's value. `rest` is what a 64-bit integer lost in becoming `real`.
typedef struct {
  double real, rest, imaginary;
} Exact;

// How many to decode at a time, to stay in the first cache. All are whole blocks.
enum { FLOAT_BATCH = 4096, DOUBLE_BATCH = 2048, EXACT_BATCH = 512 };

// For a batch's array, so that no vector lies across two cache lines.
#define BATCH_ALIGNED _Alignas(64)

bool dtype_is_decoded(const Dtype *dtype);
static inline bool tensor_is_decoded(const Tensor *tensor) {
  return tensor_has_values(tensor) && dtype_is_decoded(tensor->dtype);
}
// Numbers or strings.
static inline bool tensor_has_elements(const Tensor *tensor) {
  return tensor_is_decoded(tensor) ||
         (tensor_has_values(tensor) && tensor->dtype->kind == KIND_STRING);
}
// Whether each of its values is a float32.
bool dtype_fits_float(const Dtype *dtype);

// For a dtype that fits. Returns `space`, filled, or the elements if they are floats already.
const float *decode_floats(const Dtype *dtype, const void *elements, size_t count, float *space);

typedef struct {
  const double *values; // the space that was given, or the elements if they are doubles already
  bool is_rounded;      // there may be 64-bit integers that no double holds
} Doubles;

// Complex numbers give their magnitudes.
Doubles decode_doubles(const Dtype *dtype, const void *elements, size_t count, double *space);

// With no loss, but slowly. At most EXACT_BATCH.
void decode_exact(const Dtype *dtype, const void *elements, size_t count, Exact *out);

static inline const void *element_at(const Dtype *dtype, const void *elements, uint64_t index) {
  return (const char *)elements + dtype_bytes(dtype, index);
}
static inline __int128 exact_integer(Exact value) {
  return (__int128)value.real + (int64_t)value.rest;
}
