#include "ops/quantization.h"

#include <assert.h>
#include <stdlib.h>

#include "kernel/affine.h"
#include "kernel/decode.h"
#include "ops/derived.h"
#include "ops/operations.h"
#include "read/read.h"
#include "read/slabs.h"

enum { SLAB_ELEMENTS = 64 * KIB, MOST_INPUTS = 3 };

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

// One for each of `count` indices along the axis.
static bool read_by_index(Coefficient coefficient, uint64_t group, uint64_t first, uint64_t count,
                          double *out, Error *error) {
  uint64_t skipped = first % group;
  if (!coefficient_read(coefficient, first / group, divide_up(skipped + count, group), out, error))
    return false;
  if (group == 1) return true;
  for (uint64_t i = count; i-- > 0;) out[i] = out[(skipped + i) / group];
  return true;
}

// `space` has room for two doubles for each of the channels.
static bool read_channels(const Quantization *quantization, const Box *slab, double *space,
                          Channels *channels, Error *error) {
  uint64_t first = quantization->axis == NO_AXIS ? 0 : (uint64_t)slab->start[quantization->axis];
  uint64_t group = quantization->group;
  // Where the slab passes along the axis just once, and starts a group, each group is one run.
  if (first % group == 0 && channels->count * channels->run == box_elements(slab)) {
    first /= group;
    channels->count = divide_up(channels->count, group);
    channels->run *= group;
    group = 1;
  }
  uint64_t count = channels->count;
  double *scales = space, *zero_points = space + count;
  channels->scales = scales;
  channels->zero_points = zero_points;
  if (!read_by_index(quantization->scale, group, first, count, scales, error)) return false;
  // Frameworks record a lone scale as a double, but apply it as a float.
  if (!quantization->scale.vector)
    for (uint64_t i = 0; i < count; i++) scales[i] = (float)scales[i];
  return read_by_index(quantization->zero_point, group, first, count, zero_points, error);
}

static bool read_slab(const Tensor *tensor, const Box *slab, const Target *target, Error *error) {
  const Tensor *integers = input_of(tensor);
  const Quantization *quantization = integers->quantization;
  size_t size = integers->dtype->size, count = box_elements(slab);
  Target packed;
  target_init_packed(&packed, NULL, size, box_shape(slab), tensor->order);
  Channels channels = {.count = 1, .run = count};
  if (quantization->axis != NO_AXIS && slab->size[quantization->axis] > 1) {
    channels.count = (size_t)slab->size[quantization->axis];
    channels.run = (size_t)packed.strides[quantization->axis];
  }

  double *space = allocate(2 * channels.count * sizeof *space + count * size, error);
  if (!space) return false;
  packed.data = (char *)(space + 2 * channels.count);
  bool ok = read_channels(quantization, slab, space, &channels, error) &&
            tensor_read_into(integers, slab, &packed, error);
  if (ok) apply_scales(integers->dtype, packed.data, count, &channels, (void *)target->data);
  free(space);
  return ok;
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  return read_by_slabs(tensor, box, target, SLAB_ELEMENTS, read_slab, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Tensor *integers = input_of(tensor);
  inherit_order(tensor, cost);
  uint64_t n_channels = min_u64(tensor_count_channels(integers), SLAB_ELEMENTS);
  cost->buffer_bytes =
      SLAB_ELEMENTS * (integers->dtype->size + sizeof(float)) + 2 * n_channels * sizeof(double);
}

static const Operation scaling = {.read_box = read_box, .cost = estimate};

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

static Tensor *new_real(Tensor *tensor, const Quantization *quantization, Error *error) {
  Arena *arena = &tensor->owner->arena;
  Derivation derivation = {&scaling, .n_inputs = 1, .origin = tensor_origin(tensor)};
  derivation.inputs = NEW(arena, Tensor *, MOST_INPUTS, error);
  if (!derivation.inputs) return NULL;
  derivation.inputs[0] = tensor;
  Tensor *vectors[] = {quantization->scale.vector, quantization->zero_point.vector};
  for (size_t i = 0; i < COUNT(vectors); i++)
    if (vectors[i]) derivation.inputs[derivation.n_inputs++] = vectors[i];
  Tensor real = {.name = tensor->name,
                 .dtype = DTYPE(FLOAT32),
                 .shape = tensor->shape,
                 .elements = tensor->elements,
                 .bytes = dtype_bytes(DTYPE(FLOAT32), tensor->elements),
                 .owner = tensor->owner,
                 .derivation = arena_copy(arena, &derivation, sizeof derivation, error)};
  return real.derivation ? arena_copy(arena, &real, sizeof real, error) : NULL;
}

bool tensor_set_quantization(Tensor *tensor, Quantization quantization, Error *error) {
  assert(quantization.group > 0 && quantization.axis < tensor->shape.rank);
  if (!dtype_is_integer(tensor->dtype))
    return malformed(error, "it has a scale, but its dtype is %s", tensor->dtype->name);
  uint64_t n_channels = count_channels(tensor->shape, &quantization);
  if (!check_vector(quantization.scale.vector, "scales", n_channels, error)) return false;
  if (!check_vector(quantization.zero_point.vector, "zero points", n_channels, error)) return false;
  quantization.real = new_real(tensor, &quantization, error);
  if (!quantization.real) return false;
  tensor->quantization =
      arena_copy(&tensor->owner->arena, &quantization, sizeof quantization, error);
  return tensor->quantization != NULL;
}

// It is in no listing.
static Tensor *reshape(Tensor *tensor, Shape shape, Error *error) {
  Checkpoint *owner = tensor->owner;
  size_t n_listed = owner->tensors.count;
  Operand operands[] = {{true, .tensor = tensor}, {true, .numbers = shape}};
  Tensor *reshaped = reshape_operation.build(owner, operands, error);
  checkpoint_keep_tensors(owner, n_listed);
  return reshaped;
}

bool tensor_set_block_quantization(Tensor *tensor, Quantization blocks, Error *error) {
  assert(blocks.axis == 0);
  Tensor *flat = reshape(tensor, (Shape){1, &(int64_t){(int64_t)tensor->elements}}, error);
  if (!flat || !tensor_set_quantization(flat, blocks, error)) return false;
  blocks.is_irregular = true;
  blocks.real = reshape(flat->quantization->real, tensor->shape, error);
  if (!blocks.real) return false;
  tensor->quantization = arena_copy(&tensor->owner->arena, &blocks, sizeof blocks, error);
  return tensor->quantization != NULL;
}
