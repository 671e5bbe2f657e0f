#include "analysis/stats.h"

#include "kernel/scaled.h"
#include "kernel/vector.h"

static bool is_less(Exact a, Exact b) {
  return a.real < b.real || (a.real == b.real && a.rest < b.rest);
}

static void rescale(Stats *stats, int exponent) {
  int shift = stats->exponent - exponent;
  if (shift >= 0) return;
  stats->pivot = ldexp(stats->pivot, shift);
  stats->offset = ldexp(stats->offset, shift);
  stats->squares = ldexp(stats->squares, 2 * shift);
  stats->exponent = exponent;
}

static void merge(void *result, const void *later) {
  Stats *a = result, b = *(const Stats *)later;
  b.nans = a->nans += b.nans;
  b.infs = a->infs += b.infs;
  b.zeros = a->zeros += b.zeros;
  if (b.finite == 0) return;
  if (a->finite == 0) {
    *a = b;
    return;
  }
  rescale(a, b.exponent);
  rescale(&b, a->exponent);
  double distance = (b.pivot - a->pivot) + (b.offset - a->offset),
         weight = (double)b.finite / (double)(a->finite + b.finite);
  a->offset += distance * weight;
  a->squares += b.squares + distance * distance * weight * (double)a->finite;
  a->finite += b.finite;
  if (is_less(b.min, a->min)) a->min = b.min;
  if (is_less(a->max, b.max)) a->max = b.max;
}

static void set_moments(Stats *stats, double sum, double sum_of_squares) {
  stats->offset = sum / (double)stats->finite;
  stats->squares = larger(sum_of_squares - sum * stats->offset, 0);
}

typedef struct {
  double sums[LANES], squares[LANES];
  float lows[LANES], highs[LANES];
  int32_t zeros[LANES];
} Lanes;

ALWAYS_INLINE void start_lanes(Lanes *lanes) {
  EACH_LANE {
    lanes->sums[lane] = lanes->squares[lane] = 0;
    lanes->lows[lane] = INFINITY;
    lanes->highs[lane] = -INFINITY;
    lanes->zeros[lane] = 0;
  }
}

// Returns the sum of the squared distances from the pivot.
ALWAYS_INLINE double join_lanes(Lanes *lanes, size_t count, float pivot, Stats *stats) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) {
    for (int lane = 0; lane < half; lane++) {
      lanes->sums[lane] += lanes->sums[half + lane];
      lanes->squares[lane] += lanes->squares[half + lane];
      lanes->lows[lane] = lower(lanes->lows[lane], lanes->lows[half + lane]);
      lanes->highs[lane] = higher(lanes->highs[lane], lanes->highs[half + lane]);
      lanes->zeros[lane] += lanes->zeros[half + lane];
    }
  }
  *stats = (Stats){count, .zeros = (uint64_t)*lanes->zeros, .min.real = *lanes->lows,
                   .max.real = *lanes->highs, .pivot = pivot};
  set_moments(stats, *lanes->sums, *lanes->squares);
  return *lanes->squares;
}

// `count` is whole runs. False unless the pivot proves near enough to the mean.
ALWAYS_INLINE bool measure_quickly(const void *values, bool is_bfloat16, size_t count, float pivot,
                                   Stats *stats) {
  Lanes lanes;
  start_lanes(&lanes);
  for (size_t run = 0; run < count; run += RUN) {
    EACH_LANE {
      float sum = 0, squares = 0, low = lanes.lows[lane], high = lanes.highs[lane];
      int32_t zeros = lanes.zeros[lane];
#pragma GCC unroll 8
      for (size_t step = 0; step < RUN; step += STEP) {
        float a = step_value(values, is_bfloat16, run + step, lane, 0),
              b = step_value(values, is_bfloat16, run + step, lane, 1);
        float c = step_value(values, is_bfloat16, run + step, lane, 2),
              d = step_value(values, is_bfloat16, run + step, lane, 3);
        low = lower(low, lower(lower(a, b), lower(c, d)));
        high = higher(high, higher(higher(a, c), higher(b, d)));
        zeros += (a == 0) + (b == 0) + (c == 0) + (d == 0);
        a -= pivot;
        b -= pivot;
        c -= pivot;
        d -= pivot;
        sum += sum_of_four(a, b, c, d);
        squares += sum_of_four(a * a, b * b, c * c, d * d);
      }
      lanes.sums[lane] += sum;
      lanes.squares[lane] += squares;
      lanes.lows[lane] = low;
      lanes.highs[lane] = high;
      lanes.zeros[lane] = zeros;
    }
  }
  double squares = join_lanes(&lanes, count, pivot, stats);
  if (!isfinite(squares)) return false;
  return squares >= SMALLEST_QUICK_SUM ? squares <= 1.125 * stats->squares
                                       : stats->min.real == pivot && stats->max.real == pivot;
}

VECTORISED static bool measure_floats_quickly(const float *values, size_t count, float pivot,
                                              Stats *stats) {
  return measure_quickly(values, false, count, pivot, stats);
}

VECTORISED static bool measure_bfloat16_quickly(const void *values, size_t count, float pivot,
                                                Stats *stats) {
  return measure_quickly(values, true, count, pivot, stats);
}

// In double. `count` is a multiple of LANES. False if a value is not finite.
VECTORISED static bool measure_floats(const float *values, size_t count, Stats *stats) {
  Lanes lanes;
  start_lanes(&lanes);
  for (size_t at = 0; at < count; at += LANES) {
    EACH_LANE {
      float value = values[at + (size_t)lane];
      double distance = (double)value - *values;
      lanes.lows[lane] = lower(lanes.lows[lane], value);
      lanes.highs[lane] = higher(lanes.highs[lane], value);
      lanes.zeros[lane] += value == 0;
      lanes.sums[lane] += distance;
      lanes.squares[lane] += distance * distance;
    }
  }
  return isfinite(join_lanes(&lanes, count, *values, stats));
}

static void measure_exact(Exact *values, size_t count, Stats *stats) {
  *stats = (Stats){.min.real = INFINITY, .max.real = -INFINITY};
  for (size_t i = 0; i < count; i++) {
    Exact value = values[i];
    stats->nans += isnan(value.real) != 0;
    stats->infs += isinf(value.real) != 0;
    stats->zeros += value.real == 0;
    if (!isfinite(value.real)) continue;
    if (is_less(value, stats->min)) stats->min = value;
    if (is_less(stats->max, value)) stats->max = value;
    values[stats->finite++] = value;
  }
  if (stats->finite == 0) return;
  stats->exponent = exponent_for(larger(-stats->min.real, stats->max.real));
  double scale = ldexp(1, -stats->exponent), sum = 0, sum_of_squares = 0,
         rest = values[0].rest * scale;
  stats->pivot = values[0].real * scale;
  for (size_t i = 0; i < stats->finite; i++) {
    double distance = (values[i].real * scale - stats->pivot) + (values[i].rest * scale - rest);
    sum += distance;
    sum_of_squares += distance * distance;
  }
  set_moments(stats, sum, sum_of_squares);
  stats->offset += rest;
}

static void add_exact(Stats *stats, const Dtype *dtype, const void *elements, size_t count) {
  Exact values[EXACT_BATCH];
  for (size_t at = 0, step; (step = min_u64(count - at, EXACT_BATCH)); at += step) {
    Stats part;
    decode_exact(dtype, element_at(dtype, elements, at), step, values);
    take_magnitudes(dtype, values, step);
    measure_exact(values, step, &part);
    merge(stats, &part);
  }
}

// The quickest way that is exact enough. The mean so far is the guess at this batch's.
static bool measure(const Dtype *dtype, const void *elements, size_t count, const Stats *so_far,
                    Stats *part) {
  if (count < LANES || !dtype_fits_float(dtype)) return false;
  float space[FLOAT_BATCH], pivot = so_far->exponent ? 0 : (float)(so_far->pivot + so_far->offset);
  bool may_be_quick = count == FLOAT_BATCH, is_bfloat16 = dtype == DTYPE(BFLOAT16);
  if (may_be_quick && is_bfloat16 && measure_bfloat16_quickly(elements, count, pivot, part))
    return true;
  const float *floats = decode_floats(dtype, elements, count, space);
  return (may_be_quick && !is_bfloat16 && measure_floats_quickly(floats, count, pivot, part)) ||
         measure_floats(floats, count, part);
}

static bool add(void *result, const Chunk *chunk, Error *error) {
  (void)error;
  const Dtype *dtype = chunk->job->tensors[0]->dtype;
  for (size_t at = 0, step; (step = batch_size(chunk->count - at, FLOAT_BATCH)); at += step) {
    const void *elements = element_at(dtype, chunk->elements[0], at);
    Stats part;
    if (measure(dtype, elements, step, result, &part))
      merge(result, &part);
    else
      add_exact(result, dtype, elements, step);
  }
  return true;
}

const Reducer stats_reducer = {sizeof(Stats), add, merge, .ignores_order = true};

double stats_mean(const Stats *stats) {
  return ldexp(stats->pivot + stats->offset, stats->exponent);
}

double stats_std(const Stats *stats) {
  return ldexp(sqrt(stats->squares / (double)stats->finite), stats->exponent);
}

double stats_l2(const Stats *stats) {
  double mean = stats->pivot + stats->offset;
  return ldexp(sqrt(stats->squares + mean * mean * (double)stats->finite), stats->exponent);
}
