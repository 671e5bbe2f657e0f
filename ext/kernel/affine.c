#include "kernel/affine.h"

#include "kernel/decode.h"
#include "kernel/vector.h"

ALWAYS_INLINE float real_value(double element, double scale, double zero_point) {
  float difference = (float)(element - zero_point);
  return (float)(difference * scale);
}

VECTORISED static void scale_alike(const double *restrict elements, size_t count, double scale,
                                   double zero_point, float *restrict out) {
  for (size_t i = 0; i < count; i++) out[i] = real_value(elements[i], scale, zero_point);
}

VECTORISED static void scale_each(const double *restrict elements, size_t count,
                                  const double *restrict scales, const double *restrict zero_points,
                                  float *restrict out) {
  for (size_t i = 0; i < count; i++) out[i] = real_value(elements[i], scales[i], zero_points[i]);
}

// The elements are those from position `first` on.
static void scale_batch(const double *elements, size_t first, size_t count,
                        const Channels *channels, float *out) {
  size_t channel = first / channels->run % channels->count;
  size_t left_in_run = channels->run - first % channels->run;
  for (size_t at = 0, step; at < count; at += step) {
    const double *scale = channels->scales + channel, *zero_point = channels->zero_points + channel;
    if (channels->run == 1) {
      step = min_u64(count - at, channels->count - channel);
      scale_each(elements + at, step, scale, zero_point, out + at);
      channel = 0;
    } else {
      step = min_u64(count - at, left_in_run);
      scale_alike(elements + at, step, *scale, *zero_point, out + at);
      channel = channel + 1 < channels->count ? channel + 1 : 0;
      left_in_run = channels->run;
    }
  }
}

void apply_scales(const Dtype *dtype, const void *elements, size_t count, const Channels *channels,
                  float *out) {
  BATCH_ALIGNED double space[DOUBLE_BATCH];
  for (size_t at = 0; at < count; at += DOUBLE_BATCH) {
    size_t step = min_u64(count - at, DOUBLE_BATCH);
    Doubles batch = decode_doubles(dtype, element_at(dtype, elements, at), step, space);
    scale_batch(batch.values, at, step, channels, out + at);
  }
}
