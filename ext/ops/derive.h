// Tensors that are computed from others as they are read. Making one only checks that dtypes and
// shapes fit. The result belongs to `holder`, and may be an input itself.
#pragma once

#include "model/checkpoint.h"

Tensor *derive_cast(Checkpoint *holder, Tensor *input, const Dtype *dtype, Error *error);
// With no `axes`, they are reversed.
Tensor *derive_transpose(Checkpoint *holder, Tensor *input, const Numbers *axes, Error *error);
// One dimension may be -1.
Tensor *derive_reshape(Checkpoint *holder, Tensor *input, const Numbers *dims, Error *error);
// `spec` is as in NumPy, without steps: "0:100, :", "-1", "..., :64".
Tensor *derive_slice(Checkpoint *holder, Tensor *input, Text spec, Error *error);
// These keep `inputs`, which must be in the holder's arena.
Tensor *derive_concat(Checkpoint *holder, Tensor **inputs, size_t count, int64_t axis,
                      Error *error);
// Integers and strings must agree, but for single values, which come from the last input.
Tensor *derive_mean(Checkpoint *holder, Tensor **inputs, size_t count, Error *error);
