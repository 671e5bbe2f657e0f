// What the operations share in describing their results.
#pragma once

#include "ops/operations.h"
#include "read/boxes.h"

// Adds a tensor to `holder`, named as `namesake` is. If the derivation lists no inputs, the
// namesake is its one input, and gives it its origin. Its inputs and state must be in the holder's
// arena. An operation that moves quantized elements is repeated on their real values, and must then
// say where the channels have gone.
Tensor *add_derived(Checkpoint *holder, Tensor *namesake, const Dtype *dtype, Shape shape,
                    Derivation derivation, Error *error);
// A tensor in no listing, which belongs to the owner of its first input and has that one's name.
// The shape and the list of inputs are copied.
Tensor *new_unlisted(const Dtype *dtype, Shape shape, Derivation derivation, Error *error);
// The same, for the result of an operation that takes a tensor and one other argument.
Tensor *apply_unlisted(const Operation *operation, Tensor *tensor, Operand argument, Error *error);
static inline Tensor *reshape_unlisted(Tensor *tensor, Shape shape, Error *error) {
  return apply_unlisted(&reshape_operation, tensor, (Operand){true, .numbers = shape}, error);
}
// Replaces the list by one, in the holder's arena, that has tensor_real of each.
bool use_real_values(Checkpoint *holder, TensorList *tensors, Error *error);
// Its real values, as elements that can be moved one by one: blocks become float32.
Tensor *real_elements_of(Checkpoint *holder, Tensor *tensor, Error *error);
// The same, but it fails for what is not real numbers.
Tensor *real_numbers_of(Checkpoint *holder, Tensor *tensor, Error *error);
// As tensor_cast.
Tensor *cast_to(Checkpoint *holder, Tensor *tensor, const Dtype *dtype, Error *error);

// Fails unless its elements can be moved about one by one.
bool check_movable(const Tensor *tensor, Error *error);
// Fails unless all have the first one's dtype, and its shape on all axes but `free_axis`.
bool check_alike(TensorList inputs, int free_axis, Error *error);
// A negative axis counts from the last.
bool resolve_axis(const Tensor *tensor, int64_t given, int *axis, Error *error);

// For a tensor whose axes are those of its inputs: takes the first order that isn't row-major.
void inherit_order(const Tensor *tensor, Cost *cost);

static inline const Tensor *input_of(const Tensor *tensor) { return tensor->derivation->inputs[0]; }
