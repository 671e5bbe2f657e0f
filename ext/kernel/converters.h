// The table that gives each dtype its loops to and from float32 and float64. They are pure: any
// thread may call them. Elements are aligned for their type, and never overlap the output.
#pragma once

#include "model/dtype.h"

typedef void ToFloats(const Dtype *dtype, const void *elements, size_t count, float *out);
// False if a value may have been rounded, as a 64-bit integer from 2^53 on is.
typedef bool ToDoubles(const void *elements, size_t count, double *out);
// These round to nearest even. False if a value may not fit, which leaves `out` undefined.
typedef bool FromFloats(const Dtype *dtype, const float *values, size_t count, void *out);
typedef bool FromDoubles(const Dtype *dtype, const double *values, size_t count, void *out);

// A real type has `to_f32` if all its values are float32s, and `to_f64` if not. If it can be
// encoded, it has one or both of the others. decode.h and encode.h make up for those that it lacks.
typedef struct {
  ToFloats *to_f32;
  ToDoubles *to_f64;
  FromFloats *from_f32;
  FromDoubles *from_f64;
} Converters;

// Never NULL. A complex type has no loops but its parts'.
const Converters *converters_of(const Dtype *dtype);
