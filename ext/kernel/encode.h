// Numbers as elements, rounded to nearest even.
#pragma once

#include "kernel/decode.h"

bool dtype_is_encoded(const Dtype *dtype);
// Fails for a value that overflows or has no counterpart, or with `must_be_exact`, that is rounded.
bool encode_exact(const Dtype *dtype, const Exact *values, size_t count, bool must_be_exact,
                  void *out, Error *error);
// The elements of `from` as elements of `to`. Integers must survive unchanged.
bool convert_elements(const Dtype *from, const void *elements, size_t count, const Dtype *to,
                      void *out, Error *error);
