// The operation that gives real values to codes: it looks them up, subtracts zero points and
// applies scales. Its inputs are the codes and every tensor in the Quantization, so all of those
// are streamed and verified.
#pragma once

#include "model/checkpoint.h"

// The result is float32, and in no listing. The description is copied, and must fit the codes.
Tensor *tensor_scale(Tensor *codes, const Quantization *quantization, Error *error);

// Whether it is itself a result of tensor_scale.
bool tensor_is_scaled(const Tensor *tensor);
// That of a result of tensor_scale, which may since have been reshaped or transposed.
const Quantization *scaling_behind(const Tensor *tensor);

// Fails unless the number is that of one of `n_groups` groups.
bool check_group_index(double number, uint64_t n_groups, Error *error);
