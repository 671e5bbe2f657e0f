// Quantized codes as real numbers. Any thread may call these.
#pragma once

#include "base/bounds.h"
#include "model/dtype.h"

enum { CODEBOOK_ENTRIES = 256 };

// How the indices along one axis of a box fall into groups.
typedef struct {
  size_t size, n_groups;
  size_t group, skipped; // indices to a group, and those of the first that lie before the box
  const uint32_t *index; // if set, it gives each index its group instead
} GroupedAxis;

// The scale and the zero point of each channel of a box. A channel is a group on every axis.
typedef struct {
  int rank;
  GroupedAxis axes[MAX_RANK + 1];   // from the slowest; the elements and the channels are packed so
  const void *scales, *zero_points; // floats, or doubles
  bool are_doubles;                 // as they must be for a dtype that doesn't fit float32
  const float *codebook;            // if set, the elements are bytes that pick from it
  size_t n_entries;                 // no element reaches it
} Channels;

// Adds a faster axis than those before. Where it can, it joins the two, for longer loops.
void channels_add_axis(Channels *channels, GroupedAxis axis);

// (element - zero point) * scale. The difference is rounded to float32, and then the product is.
void apply_scales(const Dtype *dtype, const void *elements, size_t count, const Channels *channels,
                  float *out);
// Makes the doubles floats, in `out`. False if that rounded any.
bool narrow_exactly(const double *values, size_t count, float *out);
// Each value becomes (value + addend) / divisor.
void shift_and_divide(float *values, size_t count, float addend, float divisor);
