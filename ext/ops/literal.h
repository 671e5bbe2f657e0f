// Numbers that are given in a ref's own text.
#pragma once

#include "ops/derived.h"

// Rounds to the nearest element, and fails where tensor_cast would, or if an integer would not be
// the number. `out` is aligned, and has room for one element.
bool encode_number(const Json *number, const Dtype *dtype, void *out, Error *error);
// The same, as a tensor with no axes in `holder`.
Tensor *add_number(Checkpoint *holder, const Json *number, const Dtype *dtype, Error *error);
