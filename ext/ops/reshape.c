// tensor_reshape(ref, shape). One dimension may be -1, for whatever the others leave.
#include "ops/derived.h"
#include "read/read.h"
#include "read/slabs.h"

static bool read_range(const Tensor *tensor, uint64_t first, uint64_t count, void *out,
                       Error *error) {
  return tensor_read(input_of(tensor), first, count, out, error);
}

// A box that is no range may have to go through a stage, a tile at a time.
static void estimate(const Tensor *tensor, Cost *cost) {
  if (input_of(tensor)->is_reordered && tensor->shape.rank > 1)
    cost->buffer_bytes = LONG_RANGE_BYTES;
}

// False unless the dimensions hold just that many elements.
static bool complete_dims(Shape given, uint64_t elements, int64_t *dims) {
  int open_axis = NO_AXIS;
  uint64_t known = 1;
  for (int axis = 0; axis < given.rank; axis++) {
    dims[axis] = given.dims[axis];
    if (dims[axis] == -1 && open_axis == NO_AXIS) {
      open_axis = axis;
      continue;
    }
    if (dims[axis] < 0) return false;
    known = multiply_capped(known, (uint64_t)dims[axis]);
    if (known == UINT64_MAX) return false;
  }
  if (open_axis == NO_AXIS) return known == elements;
  if (known == 0) return false;
  dims[open_axis] = (int64_t)(elements / known);
  return elements % known == 0;
}

// They stay along one axis if there is one of their length, with as many elements before it.
static void follow_channels(Quantization *quantization, Shape from, Shape to) {
  int old_axis = quantization->axis;
  if (quantization->is_irregular || old_axis == NO_AXIS) return;
  uint64_t before = shape_elements((Shape){old_axis, from.dims});
  for (int axis = 0; axis < to.rank; axis++) {
    if (to.dims[axis] != from.dims[old_axis]) continue;
    if (shape_elements((Shape){axis, to.dims}) != before) continue;
    quantization->axis = axis;
    return;
  }
  quantization->is_irregular = true;
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  Tensor *input = operands[0].tensor;
  Shape given = operands[1].numbers;
  int64_t dims[MAX_RANK];
  if (!complete_dims(given, input->elements, dims)) {
    misuse(error, "'%s' of shape %s can't take the shape %s", shown(input->name).text,
           shape_shown(input->shape).text, shape_shown(given).text);
    return NULL;
  }
  if (!check_movable(input, error)) return NULL;
  Derivation derivation = {&reshape_operation, .only_reorders = true};
  Shape shape = {given.rank, dims};
  Tensor *reshaped = add_derived(holder, input, input->dtype, shape, derivation, error);
  if (reshaped && reshaped->quantization)
    follow_channels(reshaped->quantization, input->shape, shape);
  return reshaped;
}

const Operation reshape_operation = {
    .name = "reshape",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_NUMBERS}},
    .build = build,
    .read_box = read_box_by_ranges,
    .read_range = read_range,
    .cost = estimate,
};
