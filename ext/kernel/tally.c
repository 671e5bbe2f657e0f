// A value that is not finite counts as the pivot, which changes neither the sums nor the extremes.
#include "kernel/tally.h"

#include "base/bytes.h"
#include "kernel/vector.h"

enum { ROWS_AT_ONCE = 4 };

ALWAYS_INLINE bool is_finite(float value) { return fabsf(value) < INFINITY; }

ALWAYS_INLINE float finite_or(float value, float other) {
  uint32_t keep = is_finite(value) ? UINT32_MAX : 0;
  return float_of_bits((bits_of_float(value) & keep) | (bits_of_float(other) & ~keep));
}

// What one lane, or one column, has seen.
typedef struct {
  float low, high;
  uint32_t finite, nans, zeros;
  double sum, squares;
} Lane;

ALWAYS_INLINE void add_value(Lane *lane, float value, float pivot) {
  float kept = finite_or(value, pivot);
  double distance = (double)kept - (double)pivot;
  lane->low = LOWER(lane->low, kept);
  lane->high = HIGHER(lane->high, kept);
  lane->finite += is_finite(value);
  lane->nans += isnan(value) ? 1 : 0;
  lane->zeros += value == 0;
  lane->sum += distance;
  lane->squares += distance * distance;
}

// For any struct that has an array for each field of a Lane.
#define LOAD_LANE(arrays, i) \
  ((Lane){(arrays)->low[i], (arrays)->high[i], (arrays)->finite[i], (arrays)->nans[i], \
          (arrays)->zeros[i], (arrays)->sum[i], (arrays)->squares[i]})
#define STORE_LANE(arrays, i, from) \
  do { \
    (arrays)->low[i] = (from).low; \
    (arrays)->high[i] = (from).high; \
    (arrays)->finite[i] = (from).finite; \
    (arrays)->nans[i] = (from).nans; \
    (arrays)->zeros[i] = (from).zeros; \
    (arrays)->sum[i] = (from).sum; \
    (arrays)->squares[i] = (from).squares; \
  } while (0)

static Tally tally_of_lane(Lane lane, uint32_t count, float pivot) {
  return (Tally){.count = count,
                 .nans = lane.nans,
                 .infs = count - lane.finite - lane.nans,
                 .zeros = lane.zeros,
                 .pivot = pivot,
                 .low = lane.low,
                 .high = lane.high,
                 .sum = lane.sum,
                 .squares = lane.squares};
}

typedef struct {
  double sum[LANES], squares[LANES];
  float low[LANES], high[LANES];
  uint32_t finite[LANES], nans[LANES], zeros[LANES];
} Lanes;

// `count` is a multiple of LANES.
VECTORISED static Lane sum_in_lanes(const float *values, size_t count, float pivot) {
  Lanes lanes;
  Lane all = {.low = pivot, .high = pivot};
  EACH_LANE STORE_LANE(&lanes, lane, all);
  for (size_t at = 0; at < count; at += LANES) {
    EACH_LANE {
      Lane own = LOAD_LANE(&lanes, lane);
      add_value(&own, values[at + lane], pivot);
      STORE_LANE(&lanes, lane, own);
    }
  }
  EACH_LANE {
    all.finite += lanes.finite[lane];
    all.nans += lanes.nans[lane];
    all.zeros += lanes.zeros[lane];
  }
  for (size_t lane = 0; lane < LANES; lane++) {
    all.low = LOWER(all.low, lanes.low[lane]);
    all.high = HIGHER(all.high, lanes.high[lane]);
  }
  all.sum = sum_of_lanes(lanes.sum);
  all.squares = sum_of_lanes(lanes.squares);
  return all;
}

Tally tally_row(const float *values, size_t count) {
  size_t first = 0;
  while (first < count && !is_finite(values[first])) first++;
  float pivot = first < count ? values[first] : 0;
  size_t in_lanes = count - count % LANES;
  Lane all = {.low = pivot, .high = pivot};
  if (in_lanes > 0) all = sum_in_lanes(values, in_lanes, pivot);
  for (size_t i = in_lanes; i < count; i++) add_value(&all, values[i], pivot);
  return tally_of_lane(all, (uint32_t)count, pivot);
}

// The rows of one strip.
typedef struct {
  const float *values;
  size_t width, n_rows, stride;
} Block;

// A column that has had no finite value yet takes its first in the block as its pivot.
ALWAYS_INLINE void choose_pivots(Strip *restrict strip, Block block) {
  uint32_t n_lacking = 0;
  for (size_t i = 0; i < block.width; i++) n_lacking += strip->finite[i] == 0;
  if (n_lacking == 0) return;
  float firsts[STRIP_COLUMNS] = {0};
  for (size_t row = block.n_rows; row-- > 0;)
    for (size_t i = 0; i < block.width; i++)
      firsts[i] = finite_or(block.values[row * block.stride + i], firsts[i]);
  for (size_t i = 0; i < block.width; i++)
    if (strip->finite[i] == 0) strip->pivot[i] = strip->low[i] = strip->high[i] = firsts[i];
}

ALWAYS_INLINE void add_rows(Strip *restrict strip, const float *restrict values, Block block,
                            size_t n_rows) {
  for (size_t i = 0; i < block.width; i++) {
    Lane own = LOAD_LANE(strip, i);
    UNROLL_8 for (size_t row = 0; row < n_rows; row++)
        add_value(&own, values[row * block.stride + i], strip->pivot[i]);
    STORE_LANE(strip, i, own);
  }
}

VECTORISED static void add_block(Strip *restrict strip, Block block) {
  choose_pivots(strip, block);
  size_t row = 0;
  for (; row + ROWS_AT_ONCE <= block.n_rows; row += ROWS_AT_ONCE)
    add_rows(strip, block.values + row * block.stride, block, ROWS_AT_ONCE);
  for (; row < block.n_rows; row++) add_rows(strip, block.values + row * block.stride, block, 1);
  for (size_t i = 0; i < block.width; i++) strip->count[i] += (uint32_t)block.n_rows;
}

static void add_whole_rows(Strip *strips, const float *values, size_t width, size_t n_rows) {
  for (size_t first = 0; n_rows > 0 && first < width; first += STRIP_COLUMNS) {
    Block block = {values + first, min_u64(width - first, STRIP_COLUMNS), n_rows, width};
    add_block(&strips[first / STRIP_COLUMNS], block);
  }
}

void tally_columns(Strip *strips, size_t width, const float *values, size_t count) {
  size_t rest = count % width;
  add_whole_rows(strips, values, width, count / width);
  add_whole_rows(strips, values + count - rest, rest, 1);
}

Tally tally_of_column(const Strip *strips, size_t column) {
  const Strip *strip = &strips[column / STRIP_COLUMNS];
  size_t i = column % STRIP_COLUMNS;
  return tally_of_lane(LOAD_LANE(strip, i), strip->count[i], strip->pivot[i]);
}
