// The mean of several tensors, element by element. Any thread may call it.
#pragma once

#include "model/dtype.h"

// Sums `count` elements of each input in double, in order, and rounds each mean once to `dtype`,
// which is a float or complex type that can be encoded. `out` may be inputs[0].
bool average_elements(const Dtype *dtype, const void *const *inputs, size_t n_inputs, size_t count,
                      void *out, Error *error);
