// What a slice's spec, such as "3, 0:2", takes of a tensor.
#pragma once

#include "ops/derived.h"

// What is taken of one axis.
typedef struct {
  int64_t start, size;
  int own_axis; // in the slice; NO_AXIS where an index drops it
} Cut;

// Sets a cut for each axis of the input, and adds the slice's own axes to `dims`.
bool cut_axes(const Tensor *input, Text spec, Cut *cuts, Numbers *dims, Error *error);
