// Numbers as elements, rounded to nearest even. Any thread may call these. The elements are aligned
// for their type, and don't overlap the output.
#pragma once

#include "kernel/decode.h"

bool dtype_is_encoded(const Dtype *dtype);
// Gives at most DOUBLE_BATCH values as a real type. Fails for one that overflows or has no
// counterpart.
bool encode_doubles(const Dtype *dtype, const double *values, size_t count, void *out,
                    Error *error);
// The elements of `from` as elements of `to`. Fails likewise, and if an integer would be changed.
bool convert_elements(const Dtype *from, const void *elements, size_t count, const Dtype *to,
                      void *out, Error *error);
