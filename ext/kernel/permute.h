// Moving elements between two layouts in memory. Any thread may call it.
#pragma once

#include "model/shape.h"

// Strides count elements, and none is negative. The shape is not empty, and the two areas are
// apart.
void copy_strided(Shape shape, size_t element_size, void *to, const int64_t *to_strides,
                  const void *from, const int64_t *from_strides);
