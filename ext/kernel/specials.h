// Replacing NaNs and infinities, with no change to the bits of other elements. Any thread may call
// it.
#pragma once

#include "model/dtype.h"

// For a float type that has some. `replacement` is one element. Both are aligned for their type.
void replace_specials(const Dtype *dtype, void *elements, size_t count, const void *replacement);
