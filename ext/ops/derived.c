#include "ops/derived.h"

#include "kernel/decode.h"

static Tensor *add_tensor(Checkpoint *holder, Text name, const Dtype *dtype, Shape shape,
                          Derivation derivation, Error *error) {
  Tensor *tensor = checkpoint_add_tensor(holder, name, dtype, shape, error);
  if (!tensor) return NULL;
  tensor->derivation = arena_copy(&holder->arena, &derivation, sizeof derivation, error);
  return tensor->derivation ? tensor : NULL;
}

static bool has_one_scale(const Quantization *quantization) {
  return quantization->axis == NO_AXIS && !quantization->is_irregular;
}

static bool share_one_scale(const Quantization *a, const Quantization *b) {
  if (!has_one_scale(a) || !has_one_scale(b) || a->scale.vector || b->scale.vector) return false;
  return a->scale.number == b->scale.number && a->zero_point.number == b->zero_point.number;
}

static bool carry_quantization(Checkpoint *holder, Tensor *tensor, Error *error) {
  Derivation twin = *tensor->derivation;
  Quantization quantization = *twin.inputs[0]->quantization;
  for (size_t i = 1; i < twin.n_inputs; i++)
    if (!share_one_scale(&quantization, twin.inputs[i]->quantization))
      quantization.is_irregular = true;
  TensorList inputs = {twin.inputs, twin.n_inputs};
  if (!use_real_values(holder, &inputs, error)) return false;
  twin.inputs = inputs.items;
  quantization.real = add_tensor(holder, tensor->name, DTYPE(FLOAT32), tensor->shape, twin, error);
  if (!quantization.real) return false;
  tensor->quantization = arena_copy(&holder->arena, &quantization, sizeof quantization, error);
  return tensor->quantization != NULL;
}

bool use_real_values(Checkpoint *holder, TensorList *tensors, Error *error) {
  Tensor **reals = NEW(&holder->arena, Tensor *, tensors->count, error);
  if (!reals) return false;
  for (size_t i = 0; i < tensors->count; i++) reals[i] = tensor_real(tensors->items[i]);
  tensors->items = reals;
  return true;
}

Tensor *add_derived(Checkpoint *holder, Tensor *namesake, const Dtype *dtype, Shape shape,
                    Derivation derivation, Error *error) {
  Arena *arena = &holder->arena;
  if (!derivation.inputs) {
    derivation.inputs = arena_copy(arena, &namesake, sizeof(Tensor *), error);
    if (!derivation.inputs) return NULL;
    derivation.n_inputs = 1;
    derivation.origin = tensor_origin(namesake);
  }
  Tensor *tensor = add_tensor(holder, namesake->name, dtype, shape, derivation, error);
  if (!tensor || !derivation.inputs[0]->quantization) return tensor;
  return carry_quantization(holder, tensor, error) ? tensor : NULL;
}

Tensor *real_elements_of(Checkpoint *holder, Tensor *tensor, Error *error) {
  Tensor *real = tensor_real(tensor);
  if (real->dtype->kind != KIND_BLOCK) return check_movable(real, error) ? real : NULL;
  return cast_to(holder, real, DTYPE(FLOAT32), error);
}

Tensor *real_numbers_of(Checkpoint *holder, Tensor *tensor, Error *error) {
  Tensor *real = real_elements_of(holder, tensor, error);
  if (!real || (tensor_is_decoded(real) && !real->dtype->part)) return real;
  misuse(error, "'%s' is %s, and has no real numbers to compute with", shown(tensor->name).text,
         tensor->dtype->name);
  return NULL;
}

Tensor *cast_to(Checkpoint *holder, Tensor *tensor, const Dtype *dtype, Error *error) {
  Operand operands[] = {{true, .tensor = tensor}, {true, .dtype = dtype}};
  return cast_operation.build(holder, operands, error);
}

Tensor *new_unlisted(const Dtype *dtype, Shape shape, Derivation derivation, Error *error) {
  const Tensor *first = derivation.inputs[0];
  Arena *arena = &first->owner->arena;
  Tensor tensor = {.name = first->name, .dtype = dtype, .shape = shape, .owner = first->owner};
  tensor.is_lasting = true;
  tensor.elements = shape_elements(shape);
  tensor.bytes = dtype_bytes(dtype, tensor.elements);
  tensor.shape.dims = arena_copy(arena, shape.dims, (size_t)shape.rank * sizeof(int64_t), error);
  if (!tensor.shape.dims) return NULL;
  derivation.inputs =
      arena_copy(arena, derivation.inputs, derivation.n_inputs * sizeof(Tensor *), error);
  if (!derivation.inputs) return NULL;
  tensor.derivation = arena_copy(arena, &derivation, sizeof derivation, error);
  return tensor.derivation ? arena_copy(arena, &tensor, sizeof tensor, error) : NULL;
}

Tensor *apply_unlisted(const Operation *operation, Tensor *tensor, Operand argument, Error *error) {
  Checkpoint *owner = tensor->owner;
  // The listing is set aside meanwhile, since a scan may be going through it.
  __typeof__(owner->tensors) listed = owner->tensors;
  memset(&owner->tensors, 0, sizeof owner->tensors);
  Operand operands[MAX_PARAMETERS] = {{true, .tensor = tensor}, argument};
  Tensor *result = operation->build(owner, operands, error);
  owner->tensors = listed;
  return result;
}

bool check_movable(const Tensor *tensor, Error *error) {
  if (!tensor_has_values(tensor))
    return misuse(error, "the values of '%s' can't be decoded", shown(tensor->name).text);
  if (tensor->dtype->kind == KIND_BLOCK)
    return misuse(error, "'%s' is stored in %s blocks; tensor_cast it to 'float32' first",
                  shown(tensor->name).text, tensor->dtype->name);
  return true;
}

static bool are_alike(const Tensor *a, const Tensor *b, int free_axis) {
  if (!dtype_equal(a->dtype, b->dtype) || a->shape.rank != b->shape.rank) return false;
  for (int axis = 0; axis < a->shape.rank; axis++)
    if (axis != free_axis && a->shape.dims[axis] != b->shape.dims[axis]) return false;
  return true;
}

bool check_alike(TensorList inputs, int free_axis, Error *error) {
  const Tensor *first = inputs.items[0];
  for (size_t i = 1; i < inputs.count; i++) {
    const Tensor *other = inputs.items[i];
    if (are_alike(first, other, free_axis) && !first->quantization != !other->quantization)
      return misuse(error,
                    "only one of '%s' and '%s' has a scale; tensor_cast them to 'float32' first",
                    shown(first->name).text, shown(other->name).text);
    if (!are_alike(first, other, free_axis))
      return misuse(
          error, "the dtypes or shapes don't fit: '%s' is %s %s, but input %zu, '%s', is %s %s",
          shown(first->name).text, first->dtype->name, shape_shown(first->shape).text, i + 1,
          shown(other->name).text, other->dtype->name, shape_shown(other->shape).text);
  }
  return true;
}

bool resolve_axis(const Tensor *tensor, int64_t given, int *axis, Error *error) {
  int rank = tensor->shape.rank;
  if (given < -rank || given >= rank)
    return misuse(error, "'%s' of shape %s has no axis %" PRId64, shown(tensor->name).text,
                  shape_shown(tensor->shape).text, given);
  *axis = (int)(given < 0 ? given + rank : given);
  return true;
}

void inherit_order(const Tensor *tensor, Cost *cost) {
  const Derivation *derivation = tensor->derivation;
  for (size_t i = 0; i < derivation->n_inputs; i++) {
    if (!derivation->inputs[i]->order) continue;
    cost->order = *derivation->inputs[i]->order;
    return;
  }
}
