#include "kernel/affine.h"

#include "kernel/codes.h"
#include "kernel/decode.h"
#include "kernel/vector.h"

static bool join_axes(GroupedAxis *slow, GroupedAxis fast) {
  if (slow->index || fast.index) return false;
  if (fast.n_groups == 1) {
    slow->group *= fast.size;
    slow->skipped *= fast.size;
  } else if (slow->group == 1 && fast.skipped == 0 && fast.size % fast.group == 0) {
    slow->group = fast.group;
    slow->n_groups *= fast.n_groups;
  } else {
    return false;
  }
  slow->size *= fast.size;
  return true;
}

void channels_add_axis(Channels *channels, GroupedAxis axis) {
  if (axis.n_groups == 1) axis = (GroupedAxis){axis.size, 1, .group = axis.size};
  if (channels->rank > 0 && join_axes(&channels->axes[channels->rank - 1], axis)) return;
  channels->axes[channels->rank++] = axis;
}

// Elements that are neighbours along the fastest axis.
typedef struct {
  const GroupedAxis *axis;
  size_t first, count; // along that axis
  size_t channel;      // of the axis's first group
} Line;

#define REAL_VALUE(element, scale, zero_point) (float)((float)((element) - (zero_point)) * (scale))

#define SCALE_LINE(name, Real) \
  VECTORISED static void name(const Real *restrict elements, const Line *line, \
                              const Channels *channels, float *restrict out) { \
    const Real *scales = (const Real *)channels->scales + line->channel; \
    const Real *zero_points = (const Real *)channels->zero_points + line->channel; \
    size_t count = line->count, group = line->axis->group; \
    size_t first = line->axis->skipped + line->first; \
    if (line->axis->index) { \
      const uint32_t *index = line->axis->index + line->first; \
      for (size_t i = 0; i < count; i++) \
        out[i] = REAL_VALUE(elements[i], scales[index[i]], zero_points[index[i]]); \
    } else if (group == 1) { \
      for (size_t i = 0; i < count; i++) \
        out[i] = REAL_VALUE(elements[i], scales[first + i], zero_points[first + i]); \
    } else { \
      size_t end = group - first % group; \
      for (size_t at = 0, channel = first / group; at < count; channel++, end += group) { \
        Real scale = scales[channel], zero_point = zero_points[channel]; \
        end = LOWER(end, count); \
        for (; at + LANES <= end; at += LANES) \
          EACH_LANE out[at + lane] = REAL_VALUE(elements[at + lane], scale, zero_point); \
        for (; at < end; at++) out[at] = REAL_VALUE(elements[at], scale, zero_point); \
      } \
    } \
  }

SCALE_LINE(scale_floats, float)
SCALE_LINE(scale_doubles, double)

// The line that starts at that position in the box, of at most `most` elements.
static Line line_at(const Channels *channels, size_t position, size_t most) {
  const GroupedAxis *fastest = &channels->axes[channels->rank - 1];
  Line line = {fastest, .first = position % fastest->size};
  line.count = min_u64(most, fastest->size - line.first);
  position /= fastest->size;
  size_t stride = fastest->n_groups;
  for (int place = channels->rank - 2; place >= 0; place--) {
    const GroupedAxis *axis = &channels->axes[place];
    size_t at = position % axis->size;
    line.channel += stride * (axis->index ? axis->index[at] : (axis->skipped + at) / axis->group);
    position /= axis->size;
    stride *= axis->n_groups;
  }
  return line;
}

// Floats or doubles, as the channels have.
static const void *decode_batch(const Dtype *dtype, const void *elements, size_t count,
                                const Channels *channels, void *space) {
  if (channels->are_doubles) return decode_doubles(dtype, elements, count, space).values;
  if (!channels->codebook) return decode_floats(dtype, elements, count, space);
  look_up_codes(elements, count, channels->codebook, channels->n_entries, space);
  return space;
}

void apply_scales(const Dtype *dtype, const void *elements, size_t count, const Channels *channels,
                  float *out) {
  BATCH_ALIGNED union {
    double doubles[DOUBLE_BATCH];
    float floats[DOUBLE_BATCH];
  } space;
  for (size_t first = 0; first < count; first += DOUBLE_BATCH) {
    size_t step = min_u64(count - first, DOUBLE_BATCH);
    const void *batch =
        decode_batch(dtype, element_at(dtype, elements, first), step, channels, &space);
    for (size_t at = 0; at < step;) {
      Line line = line_at(channels, first + at, step - at);
      if (channels->are_doubles)
        scale_doubles((const double *)batch + at, &line, channels, out + first + at);
      else
        scale_floats((const float *)batch + at, &line, channels, out + first + at);
      at += line.count;
    }
  }
}

bool narrow_exactly(const double *values, size_t count, float *out) {
  bool is_exact = true;
  for (size_t i = 0; i < count; i++) {
    out[i] = (float)values[i];
    is_exact &= out[i] == values[i];
  }
  return is_exact;
}

VECTORISED static void shift(float *values, size_t count, float addend) {
  for (size_t i = 0; i < count; i++) values[i] += addend;
}

VECTORISED static void divide(float *values, size_t count, float divisor) {
  for (size_t i = 0; i < count; i++) values[i] /= divisor;
}

void shift_and_divide(float *values, size_t count, float addend, float divisor) {
  if (addend != 0) shift(values, count, addend);
  if (divisor != 1) divide(values, count, divisor);
}
