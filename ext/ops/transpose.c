// tensor_transpose(ref[, axes]). With no axes, they are reversed.
#include "ops/derived.h"

typedef struct {
  uint8_t input_axes[MAX_RANK]; // for each axis of the result
} Transposition;

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  const Transposition *transposition = tensor->derivation->state;
  return tensor_read_transposed(input_of(tensor), transposition->input_axes, box, target, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Transposition *transposition = tensor->derivation->state;
  int rank = tensor->shape.rank;
  uint8_t own_axes[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) own_axes[transposition->input_axes[axis]] = (uint8_t)axis;
  for (int place = 0; place < rank; place++)
    cost->order.axes[place] = own_axes[axis_at(input_of(tensor)->order, place)];
}

static bool refuse_axes(const Tensor *input, Shape axes, Error *error) {
  return misuse(error, "the axes %s must name each of the %d axes of '%s' once",
                shape_shown(axes).text, input->shape.rank, shown(input->name).text);
}

static bool choose_axes(const Tensor *input, const Operand *axes, Transposition *transposition,
                        Error *error) {
  int rank = input->shape.rank;
  if (axes->is_given && axes->numbers.rank != rank) return refuse_axes(input, axes->numbers, error);
  uint64_t used = 0;
  for (int i = 0; i < rank; i++) {
    int axis = rank - 1 - i;
    if (axes->is_given && !resolve_axis(input, axes->numbers.dims[i], &axis, error)) return false;
    transposition->input_axes[i] = (uint8_t)axis;
    used |= (uint64_t)1 << axis;
  }
  return __builtin_popcountll(used) == rank || refuse_axes(input, axes->numbers, error);
}

static void turn_channels(Quantization *quantization, const Transposition *transposition) {
  if (quantization->is_irregular || quantization->axis == NO_AXIS) return;
  int axis = 0;
  while (transposition->input_axes[axis] != quantization->axis) axis++;
  quantization->axis = axis;
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  Tensor *input = operands[0].tensor;
  Transposition *transposition = NEW(&holder->arena, Transposition, 1, error);
  if (!transposition || !choose_axes(input, &operands[1], transposition, error)) return NULL;
  int64_t dims[MAX_RANK];
  bool is_unchanged = true;
  for (int axis = 0; axis < input->shape.rank; axis++) {
    dims[axis] = input->shape.dims[transposition->input_axes[axis]];
    is_unchanged &= transposition->input_axes[axis] == axis;
  }
  if (is_unchanged) return input;
  if (!check_movable(input, error)) return NULL;
  Derivation derivation = {&transpose_operation, .state = transposition, .only_reorders = true};
  Shape shape = {input->shape.rank, dims};
  Tensor *turned = add_derived(holder, input, input->dtype, shape, derivation, error);
  if (turned && turned->quantization) turn_channels(turned->quantization, transposition);
  return turned;
}

const Operation transpose_operation = {
    .name = "transpose",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_NUMBERS, .is_optional = true}},
    .build = build,
    .read_box = read_box,
    .cost = estimate,
};
