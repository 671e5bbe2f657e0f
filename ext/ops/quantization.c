#include "ops/quantization.h"

#include <assert.h>

#include "kernel/decode.h"
#include "ops/derived.h"
#include "ops/scaling.h"
#include "read/read.h"

bool coefficient_read(Coefficient coefficient, uint64_t first, uint64_t count, double *out,
                      Error *error) {
  const Tensor *vector = coefficient.vector;
  if (!vector) {
    for (uint64_t i = 0; i < count; i++) out[i] = coefficient.number;
    return true;
  }
  BATCH_ALIGNED double stored[DOUBLE_BATCH];
  for (uint64_t at = 0; at < count; at += DOUBLE_BATCH) {
    size_t step = min_u64(count - at, DOUBLE_BATCH);
    if (!tensor_read(vector, first + at, step, stored, error)) return false;
    const double *values = decode_doubles(vector->dtype, stored, step, out + at).values;
    if (values != out + at) memcpy(out + at, values, step * sizeof *out);
  }
  return true;
}

static uint64_t count_channels(Shape shape, const Quantization *quantization) {
  if (quantization->axis == NO_AXIS) return 1;
  return divide_up((uint64_t)shape.dims[quantization->axis], quantization->group);
}

uint64_t tensor_count_channels(const Tensor *tensor) {
  assert(!tensor->quantization->is_irregular);
  return count_channels(tensor->shape, tensor->quantization);
}

static bool check_vector(const Tensor *vector, const char *what, uint64_t n_channels,
                         Error *error) {
  if (!vector) return true;
  if (!tensor_has_values(vector) || !dtype_is_number(vector->dtype) || vector->dtype->part)
    return malformed(error, "its %s are not real numbers", what);
  if (vector->shape.rank == 1 && vector->elements == n_channels) return true;
  return malformed(error, "its %s have the shape %s, but it has %" PRIu64 " channels", what,
                   shape_shown(vector->shape).text, n_channels);
}

bool tensor_set_quantization(Tensor *tensor, Quantization quantization, Error *error) {
  assert(quantization.group > 0 && quantization.axis < tensor->shape.rank);
  if (!dtype_is_integer(tensor->dtype))
    return malformed(error, "it has a scale, but its dtype is %s", tensor->dtype->name);
  uint64_t n_channels = count_channels(tensor->shape, &quantization);
  if (!check_vector(quantization.scale.vector, "scales", n_channels, error)) return false;
  if (!check_vector(quantization.zero_point.vector, "zero points", n_channels, error)) return false;
  quantization.real = tensor_scale(tensor, &quantization, error);
  if (!quantization.real) return false;
  tensor->quantization =
      arena_copy(&tensor->owner->arena, &quantization, sizeof quantization, error);
  return tensor->quantization != NULL;
}

bool tensor_set_block_quantization(Tensor *tensor, Quantization blocks, Error *error) {
  assert(blocks.axis == 0);
  Tensor *flat = reshape_unlisted(tensor, (Shape){1, &(int64_t){(int64_t)tensor->elements}}, error);
  if (!flat || !tensor_set_quantization(flat, blocks, error)) return false;
  blocks.is_irregular = true;
  blocks.real = reshape_unlisted(flat->quantization->real, tensor->shape, error);
  if (!blocks.real) return false;
  tensor->quantization = arena_copy(&tensor->owner->arena, &blocks, sizeof blocks, error);
  return tensor->quantization != NULL;
}
