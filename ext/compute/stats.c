#include "compute/stats.h"

#include "compute/scaled.h"
#include "compute/vector.h"

static bool is_less(Exact a, Exact b) { return a.real < b.real || (a.real == b.real && a.rest < b.rest); }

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
  double distance = (b.pivot - a->pivot) + (b.offset - a->offset), weight = (double)b.finite / (double)(a->finite + b.finite);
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

// `count` is a multiple of LANES. False if a value is not finite.
VECTORISED static bool measure_floats(const float *values, size_t count, Stats *stats) {
  double pivot = values[0], sums[LANES] = {0}, squares[LANES] = {0};
  float lows[LANES], highs[LANES];
  int32_t zeros[LANES] = {0};
  for (int lane = 0; lane < LANES; lane++) lows[lane] = highs[lane] = values[0];
  for (const float *end = values + count; values < end; values += LANES) {
    EACH_LANE {
      float value = values[lane];
      double distance = value - pivot;
      lows[lane] = lows[lane] < value ? lows[lane] : value;
      highs[lane] = highs[lane] > value ? highs[lane] : value;
      zeros[lane] += value == 0;
      sums[lane] += distance;
      squares[lane] += distance * distance;
    }
  }
  *stats = (Stats){.finite = count, .min.real = pivot, .max.real = pivot, .pivot = pivot};
  double sum = 0, sum_of_squares = 0;
  for (int lane = 0; lane < LANES; lane++) {
    stats->min.real = smaller(stats->min.real, lows[lane]);
    stats->max.real = larger(stats->max.real, highs[lane]);
    stats->zeros += (uint64_t)zeros[lane];
    sum += sums[lane];
    sum_of_squares += squares[lane];
  }
  set_moments(stats, sum, sum_of_squares);
  return isfinite(sum_of_squares);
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
  double scale = ldexp(1, -stats->exponent), sum = 0, sum_of_squares = 0, rest = values[0].rest * scale;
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

static bool add(void *result, const Chunk *chunk, Error *error) {
  (void)error;
  const Dtype *dtype = chunk->job->tensors[0]->dtype;
  float space[FLOAT_BATCH];
  for (size_t at = 0, step; (step = batch_size(chunk->count - at, FLOAT_BATCH)); at += step) {
    const void *elements = element_at(dtype, chunk->elements[0], at);
    Stats part;
    if (step >= LANES && dtype_fits_float(dtype) && measure_floats(decode_floats(dtype, elements, step, space), step, &part))
      merge(result, &part);
    else
      add_exact(result, dtype, elements, step);
  }
  return true;
}

const Reducer stats_reducer = {sizeof(Stats), add, merge};

double stats_mean(const Stats *stats) { return ldexp(stats->pivot + stats->offset, stats->exponent); }

double stats_std(const Stats *stats) { return ldexp(sqrt(stats->squares / (double)stats->finite), stats->exponent); }

double stats_l2(const Stats *stats) {
  double mean = stats->pivot + stats->offset;
  return ldexp(sqrt(stats->squares + mean * mean * (double)stats->finite), stats->exponent);
}
