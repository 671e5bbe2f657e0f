// Quantized integers as real numbers. Any thread may call this.
#pragma once

#include "model/dtype.h"

// Elements take each channel in turn for `run` of them, and then start again from the first.
typedef struct {
  const double *scales, *zero_points;
  size_t count, run;
} Channels;

// (element - zero point) * scale. The difference is rounded to float32, and then the product is.
void apply_scales(const Dtype *dtype, const void *elements, size_t count, const Channels *channels,
                  float *out);
