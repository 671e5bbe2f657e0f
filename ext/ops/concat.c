// tensor_concat(refs, axis)
#include "ops/derived.h"
#include "read/slabs.h"

typedef struct {
  int axis;
  int64_t *starts; // of each input, along it
} Concatenation;

// The last input that starts at or before `position`.
static size_t input_at(const Derivation *derivation, int64_t position) {
  const Concatenation *concatenation = derivation->state;
  size_t first = 0, end = derivation->n_inputs;
  while (end - first > 1) {
    size_t middle = (first + end) / 2;
    if (concatenation->starts[middle] <= position)
      first = middle;
    else
      end = middle;
  }
  return first;
}

static bool read_inputs(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  const Derivation *derivation = tensor->derivation;
  const Concatenation *concatenation = derivation->state;
  int axis = concatenation->axis;
  size_t first = input_at(derivation, box->start[axis]);
  size_t last = input_at(derivation, box->start[axis] + box->size[axis] - 1);
  int64_t origin[MAX_RANK] = {0};
  for (size_t i = first; i <= last; i++) {
    const Tensor *input = derivation->inputs[i];
    origin[axis] = concatenation->starts[i];
    Box part;
    if (!box_intersect(box, origin, input->shape.dims, &part)) continue;
    Target place;
    target_of_part(target, box, &part, &place);
    box_move_origin(&part, origin);
    if (!tensor_read_into(input, &part, &place, error)) return false;
  }
  return true;
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  const Concatenation *concatenation = tensor->derivation->state;
  if (concatenation->axis == 0) return read_inputs(tensor, box, target, error);
  return read_joined(tensor, box, target, read_inputs, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Concatenation *concatenation = tensor->derivation->state;
  inherit_order(tensor, cost);
  cost_of_joining(tensor, concatenation->axis, tensor->derivation->n_inputs, cost);
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  TensorList inputs = operands[0].tensors;
  Tensor *first = inputs.items[0];
  int axis;
  if (!resolve_axis(first, operands[1].axis, &axis, error)) return NULL;
  if (!check_alike(inputs, axis, error)) return NULL;

  int64_t *starts = NEW(&holder->arena, int64_t, inputs.count, error);
  if (!starts) return NULL;
  uint64_t length = 0;
  for (size_t i = 0; i < inputs.count; i++) {
    if (!check_movable(inputs.items[i], error)) return NULL;
    starts[i] = (int64_t)length;
    length = min_u64(length + (uint64_t)inputs.items[i]->shape.dims[axis], INT64_MAX);
  }
  int64_t dims[MAX_RANK];
  memcpy(dims, first->shape.dims, (size_t)first->shape.rank * sizeof *dims);
  dims[axis] = (int64_t)length;

  Concatenation *concatenation = NEW(&holder->arena, Concatenation, 1, error);
  if (!concatenation) return NULL;
  *concatenation = (Concatenation){axis, starts};
  Derivation derivation = {&concat_operation, inputs.items, inputs.count, .state = concatenation};
  return add_derived(holder, first, first->dtype, (Shape){first->shape.rank, dims}, derivation,
                     error);
}

const Operation concat_operation = {
    .name = "concat",
    .signature = {{.kind = PARAMETER_REF_LIST}, {.kind = PARAMETER_AXIS}},
    .build = build,
    .read_box = read_box,
    .cost = estimate,
};
