// Each batch is gone through twice while it is in the first cache: for its range, and then for its
// moments, in the quickest arithmetic that the range allows.
#include "analysis/stats.h"

#include "kernel/moments.h"
#include "kernel/range.h"
#include "kernel/scaled.h"
#include "kernel/vector.h"

static bool is_less(Exact a, Exact b) {
  return a.real < b.real || (a.real == b.real && a.rest < b.rest);
}

// Moves to the given unit, if that is larger.
static void rescale(Stats *stats, int exponent) {
  int shift = stats->exponent - exponent;
  if (shift >= 0) return;
  stats->pivot = ldexp(stats->pivot, shift);
  stats->offset = ldexp(stats->offset, shift);
  stats->squares = ldexp(stats->squares, 2 * shift);
  stats->exponent = exponent;
}

static bool is_all_zeros(const Stats *stats) {
  return stats->min.real == 0 && stats->max.real == 0;
}

// Both have finite values.
static void merge_moments(Stats *a, Stats b) {
  // Zeros are the same in any unit, and must not impose theirs on tiny values.
  if (is_all_zeros(a)) a->exponent = b.exponent;
  if (is_all_zeros(&b)) b.exponent = a->exponent;
  rescale(a, b.exponent);
  rescale(&b, a->exponent);
  double distance = (b.pivot - a->pivot) + (b.offset - a->offset);
  double weight = (double)b.finite / (double)(a->finite + b.finite);
  a->offset += distance * weight;
  a->squares += b.squares + distance * distance * weight * (double)a->finite;
  a->finite += b.finite;
  if (is_less(b.min, a->min)) a->min = b.min;
  if (is_less(a->max, b.max)) a->max = b.max;
}

void stats_merge(Stats *stats, const Stats *more) {
  uint64_t nans = stats->nans + more->nans;
  uint64_t infs = stats->infs + more->infs;
  uint64_t zeros = stats->zeros + more->zeros;
  if (stats->finite == 0)
    *stats = *more;
  else if (more->finite > 0)
    merge_moments(stats, *more);
  stats->nans = nans;
  stats->infs = infs;
  stats->zeros = zeros;
}

// These are complete already unless the batch has a spread.
static Stats stats_of_range(Range range, size_t count) {
  return (Stats){.finite = count - range.nans - range.infs,
                 .nans = range.nans,
                 .infs = range.infs,
                 .zeros = range.zeros,
                 .min.real = range.low,
                 .max.real = range.high,
                 .pivot = range.low};
}

static void set_moments(Stats *stats, double pivot, Moments moments) {
  stats->pivot = pivot;
  stats->offset = moments.sum / (double)stats->finite;
  stats->squares = larger(moments.squares - moments.sum * stats->offset, 0);
}

// In double any pivot within the range will do, but zero keeps the sum of small integers exact.
static double pivot_within(Range range) { return smaller(larger(range.low, 0), range.high); }

// Elements that fit float32. They are decoded only if a loop can't take them as they are stored.
typedef struct {
  const Dtype *dtype;
  const void *elements;
  size_t count;
  float *space;
  const float *values;
} Floats;

static const float *decoded(Floats *floats) {
  if (!floats->values)
    floats->values = decode_floats(floats->dtype, floats->elements, floats->count, floats->space);
  return floats->values;
}

static Range find_range(Floats *floats) {
  if (floats->dtype == DTYPE(BFLOAT16)) return range_of_bfloat16s(floats->elements, floats->count);
  if (floats->dtype == DTYPE(FLOAT16)) return range_of_float16s(floats->elements, floats->count);
  return range_of_floats(decoded(floats), floats->count);
}

static Moments sum_roughly(Floats *floats, float pivot, bool masks) {
  if (floats->dtype == DTYPE(BFLOAT16))
    return rough_moments_of_bfloat16s(floats->elements, floats->count, pivot, masks);
  return rough_moments_of_floats(decoded(floats), floats->count, pivot, masks);
}

// float32 sums are good enough if their squares are in range and the pivot is near the mean.
static bool try_rough_moments(Floats *floats, float pivot, Stats *stats) {
  double spread = stats->max.real - stats->min.real;
  if (spread < 0x1p-40 || spread > 0x1p50) return false;
  if (pivot < stats->min.real || pivot > stats->max.real) return false;
  Moments moments = sum_roughly(floats, pivot, stats->finite < floats->count);
  set_moments(stats, pivot, moments);
  return moments.squares <= 1.125 * stats->squares;
}

// Quantized weights have zeros in every batch, which the exact range counts in a second pass. The
// moments fail if the rough range has met a value that is not finite.
static bool try_rough_range(Floats *floats, const Stats *so_far, Stats *stats) {
  bool is_alike = so_far->zeros > 0 && so_far->nans + so_far->infs == 0 && so_far->min.real < 0;
  bool is_narrow = floats->dtype == DTYPE(BFLOAT16) || floats->dtype == DTYPE(FLOAT16);
  if (!is_alike || is_narrow || floats->count % STEP) return false;
  Range range = rough_range_of_floats(decoded(floats), floats->count);
  *stats = stats_of_range(range, floats->count);
  float guess = (float)(so_far->pivot + so_far->offset);
  return range.low < 0 && range.high > 0 && try_rough_moments(floats, guess, stats);
}

// The mean so far is the guess at this batch's.
static Stats measure_floats(const Dtype *dtype, const void *elements, size_t count,
                            const Stats *so_far) {
  BATCH_ALIGNED float space[FLOAT_BATCH];
  Floats floats = {dtype, elements, count, space, NULL};
  Stats stats;
  if (try_rough_range(&floats, so_far, &stats)) return stats;
  Range range = find_range(&floats);
  stats = stats_of_range(range, count);
  if (range.low >= range.high) return stats;

  float guess = (float)(so_far->pivot + so_far->offset);
  if (so_far->finite > 0 && try_rough_moments(&floats, guess, &stats)) return stats;
  float pivot = (float)pivot_within(range);
  set_moments(&stats, pivot, moments_of_floats(decoded(&floats), count, pivot, range.has_specials));
  return stats;
}

VECTORISED static void scale_values(const double *values, size_t count, double scale, double *out) {
  for (size_t i = 0; i < count; i++) out[i] = values[i] * scale;
}

// `space` may hold the values.
static Stats measure_doubles(const double *values, size_t count, double *space) {
  Range range = range_of_doubles(values, count);
  Stats stats = stats_of_range(range, count);
  if (stats.finite == 0) return stats;

  double pivot = pivot_within(range);
  double largest = larger(-range.low, range.high);
  if (!is_moderate(largest)) {
    stats.exponent = exponent_for(largest);
    double scale = ldexp(1, -stats.exponent);
    scale_values(values, count, scale, space);
    values = space;
    pivot *= scale;
  }
  set_moments(&stats, pivot, moments_of_doubles(values, count, pivot, range.has_specials));
  return stats;
}

VECTORISED static void subtract_low(const uint64_t *restrict values, size_t count, uint64_t low,
                                    double *restrict out) {
  for (size_t i = 0; i < count; i++) out[i] = (double)(values[i] - low);
}

// For 64-bit integers that doubles would round. Their distances from the least are rounded instead,
// which loses nothing beside their spread.
static Stats measure_wide_integers(const Dtype *dtype, const uint64_t *values, size_t count,
                                   double *space) {
  uint64_t sign = dtype->kind == KIND_SIGNED ? (uint64_t)1 << 63 : 0;
  IntegerRange range = range_of_integers(values, count, sign);
  Stats stats = {.finite = count, .zeros = range.zeros};
  decode_exact(dtype, &range.low, 1, &stats.min);
  decode_exact(dtype, &range.high, 1, &stats.max);
  subtract_low(values, count, range.low, space);
  set_moments(&stats, stats.min.real, moments_of_doubles(space, count, 0, false));
  stats.offset += stats.min.rest;
  return stats;
}

// Packed weights and token ids are common enough to be spared the decoding.
static Stats measure_int32s(const int32_t *values, size_t count) {
  Range range = range_of_int32s(values, count);
  Stats stats = stats_of_range(range, count);
  double pivot = pivot_within(range);
  set_moments(&stats, pivot, moments_of_int32s(values, count, pivot, false));
  return stats;
}

static Stats measure(const Dtype *dtype, const void *elements, size_t count, const Stats *so_far) {
  if (dtype_fits_float(dtype)) return measure_floats(dtype, elements, count, so_far);
  if (dtype == DTYPE(INT32)) return measure_int32s(elements, count);
  BATCH_ALIGNED double space[DOUBLE_BATCH];
  Doubles doubles = decode_doubles(dtype, elements, count, space);
  if (doubles.is_rounded) return measure_wide_integers(dtype, elements, count, space);
  return measure_doubles(doubles.values, count, space);
}

// Flattened, so that a batch's results stay in registers.
__attribute__((flatten)) void stats_add(Stats *stats, const Dtype *dtype, const void *elements,
                                        size_t count) {
  size_t most = dtype_fits_float(dtype) ? FLOAT_BATCH : DOUBLE_BATCH;
  for (size_t at = 0; at < count; at += most) {
    Stats part = measure(dtype, element_at(dtype, elements, at), min_u64(count - at, most), stats);
    stats_merge(stats, &part);
  }
}

void stats_add_tally(Stats *stats, Tally tally) {
  Range range = {tally.low, tally.high, tally.zeros, tally.nans, .infs = tally.infs};
  Stats part = stats_of_range(range, tally.count);
  if (part.finite > 0) set_moments(&part, tally.pivot, (Moments){tally.sum, tally.squares});
  stats_merge(stats, &part);
}

static bool add(void *result, const Chunk *chunk, Error *error) {
  (void)error;
  stats_add(result, chunk->job->tensors[0]->dtype, chunk->elements[0], chunk->count);
  return true;
}

static void merge(void *result, const void *later) { stats_merge(result, later); }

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
