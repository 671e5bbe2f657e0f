// tensor_set(ref, spec, ref_or_number): a copy with that slice replaced.
#include "ops/broadcast.h"
#include "ops/literal.h"
#include "ops/slice.h"

enum { BASE, VALUES, N_INPUTS };

typedef struct {
  Box region;
  Cut cuts[MAX_RANK];
} Replacement;

// `part` lies within the region.
static bool read_values(const Tensor *tensor, const Box *part, const Target *target, Error *error) {
  const Replacement *replacement = tensor->derivation->state;
  const Tensor *values = tensor->derivation->inputs[VALUES];
  Box source = {.rank = values->shape.rank};
  Target narrowed = {.data = target->data, .element_size = target->element_size};
  for (int axis = 0; axis < part->rank; axis++) {
    Cut cut = replacement->cuts[axis];
    if (cut.own_axis == NO_AXIS) continue;
    source.start[cut.own_axis] = part->start[axis] - cut.start;
    source.size[cut.own_axis] = part->size[axis];
    narrowed.strides[cut.own_axis] = target->strides[axis];
  }
  return tensor_read_into(values, &source, &narrowed, error);
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  const Replacement *replacement = tensor->derivation->state;
  Box part;
  bool is_touched = box_intersect(box, replacement->region.start, replacement->region.size, &part);
  bool is_covered = is_touched && box_elements(&part) == box_elements(box);
  if (!is_covered && !tensor_read_into(input_of(tensor), box, target, error)) return false;
  if (!is_touched) return true;
  Target place;
  target_of_part(target, box, &part, &place);
  return read_values(tensor, &part, &place, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  if (input_of(tensor)->order) cost->order = *input_of(tensor)->order;
}

// As in NumPy, values may have more axes than the slice, if those have size 1.
static Tensor *drop_leading_axes(Checkpoint *holder, Tensor *values, int rank, Error *error) {
  Shape shape = values->shape;
  while (shape.rank > rank && shape.dims[0] == 1) shape = (Shape){shape.rank - 1, shape.dims + 1};
  if (shape.rank == values->shape.rank) return values;
  Operand operands[] = {{true, .tensor = values}, {true, .numbers = shape}};
  return reshape_operation.build(holder, operands, error);
}

static Tensor *values_as(Checkpoint *holder, Term term, const Dtype *dtype, Error *error) {
  if (!term.tensor) return add_number(holder, term.number, dtype, error);
  Tensor *values = real_elements_of(holder, term.tensor, error);
  return values ? cast_to(holder, values, dtype, error) : NULL;
}

static Tensor *fit_values(Checkpoint *holder, Term term, const Tensor *base, Shape slice,
                          Error *error) {
  Tensor *values = values_as(holder, term, base->dtype, error);
  if (values) values = drop_leading_axes(holder, values, slice.rank, error);
  if (!values) return NULL;
  Numbers dims;
  if (broadcast_shapes(values->shape, slice, &dims) && shape_equal(numbers_shape(&dims), slice))
    return broadcast_to(holder, values, slice, error);
  misuse(error, "'%s' of shape %s doesn't broadcast to the slice of '%s', whose shape is %s",
         shown(values->name).text, shape_shown(values->shape).text, shown(base->name).text,
         shape_shown(slice).text);
  return NULL;
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  Tensor *base = real_elements_of(holder, operands[0].tensor, error);
  if (!base) return NULL;
  Replacement *replacement = NEW(&holder->arena, Replacement, 1, error);
  Tensor **inputs = NEW(&holder->arena, Tensor *, N_INPUTS, error);
  if (!replacement || !inputs) return NULL;
  Numbers dims = {0};
  if (!cut_axes(base, operands[1].slice, replacement->cuts, &dims, error)) return NULL;
  replacement->region.rank = base->shape.rank;
  for (int axis = 0; axis < base->shape.rank; axis++) {
    replacement->region.start[axis] = replacement->cuts[axis].start;
    replacement->region.size[axis] = replacement->cuts[axis].size;
  }
  inputs[BASE] = base;
  inputs[VALUES] = fit_values(holder, operands[2].term, base, numbers_shape(&dims), error);
  if (!inputs[VALUES]) return NULL;
  Derivation derivation = {&set_operation, inputs, N_INPUTS, .state = replacement,
                           .origin = tensor_origin(base)};
  return add_derived(holder, base, base->dtype, base->shape, derivation, error);
}

const Operation set_operation = {
    .name = "set",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_SLICE}, {.kind = PARAMETER_TERM}},
    .build = build,
    .read_box = read_box,
    .cost = estimate,
};
