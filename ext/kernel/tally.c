// A value that is not finite counts as the pivot, which changes neither the sums nor the extremes.
#include "kernel/tally.h"

#include "base/bytes.h"
#include "kernel/vector.h"

ALWAYS_INLINE bool is_finite(float value) { return fabsf(value) < INFINITY; }

ALWAYS_INLINE float finite_or(float value, float other) {
  uint32_t keep = is_finite(value) ? UINT32_MAX : 0;
  return float_of_bits((bits_of_float(value) & keep) | (bits_of_float(other) & ~keep));
}

// What one lane, or one column, has seen.
typedef struct {
  float low, high;
  uint32_t specials, nans, zeros;
  double sum, squares;
} Lane;

ALWAYS_INLINE void add_value(Lane *lane, float value, float pivot, bool masks) {
  float kept = masks ? finite_or(value, pivot) : value;
  double distance = (double)kept - (double)pivot;
  lane->low = LOWER(lane->low, kept);
  lane->high = HIGHER(lane->high, kept);
  lane->specials += masks && !is_finite(value);
  lane->nans += masks && isnan(value);
  lane->zeros += value == 0;
  lane->sum += distance;
  lane->squares += distance * distance;
}

// For any struct that has an array for each field of a Lane.
#define LOAD_LANE(arrays, i) \
  ((Lane){(arrays)->low[i], (arrays)->high[i], (arrays)->specials[i], (arrays)->nans[i], \
          (arrays)->zeros[i], (arrays)->sum[i], (arrays)->squares[i]})
#define STORE_LANE(arrays, i, from) \
  do { \
    (arrays)->low[i] = (from).low; \
    (arrays)->high[i] = (from).high; \
    (arrays)->specials[i] = (from).specials; \
    (arrays)->nans[i] = (from).nans; \
    (arrays)->zeros[i] = (from).zeros; \
    (arrays)->sum[i] = (from).sum; \
    (arrays)->squares[i] = (from).squares; \
  } while (0)

static Tally tally_of_lane(Lane lane, uint32_t count, float pivot) {
  return (Tally){.count = count,
                 .nans = lane.nans,
                 .infs = lane.specials - lane.nans,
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
  uint32_t specials[LANES], nans[LANES], zeros[LANES];
} Lanes;

// `count` is a multiple of LANES.
ALWAYS_INLINE Lane sum_in_lanes(const float *values, size_t count, float pivot, bool masks) {
  Lanes lanes;
  Lane all = {.low = pivot, .high = pivot};
  EACH_LANE STORE_LANE(&lanes, lane, all);
  for (size_t at = 0; at < count; at += LANES) {
    EACH_LANE {
      Lane own = LOAD_LANE(&lanes, lane);
      add_value(&own, values[at + lane], pivot, masks);
      STORE_LANE(&lanes, lane, own);
    }
  }
  EACH_LANE {
    all.specials += lanes.specials[lane];
    all.nans += lanes.nans[lane];
    all.zeros += lanes.zeros[lane];
  }
  UNROLL_8 for (size_t half = LANES / 2; half > 0; half /= 2) {
    for (size_t lane = 0; lane < half; lane++) {
      lanes.low[lane] = LOWER(lanes.low[lane], lanes.low[half + lane]);
      lanes.high[lane] = HIGHER(lanes.high[lane], lanes.high[half + lane]);
    }
  }
  all.low = lanes.low[0];
  all.high = lanes.high[0];
  all.sum = sum_of_lanes(lanes.sum);
  all.squares = sum_of_lanes(lanes.squares);
  return all;
}

// Few rows need masks, and those that do show it in their sums.
VECTORISED static Lane sum_row(const float *values, size_t count, float pivot) {
  Lane all = sum_in_lanes(values, count, pivot, false);
  return isfinite(all.squares) ? all : sum_in_lanes(values, count, pivot, true);
}

Tally tally_row(const float *values, size_t count) {
  size_t first = 0;
  while (first < count && !is_finite(values[first])) first++;
  float pivot = first < count ? values[first] : 0;
  size_t in_lanes = count - count % LANES;
  Lane all = {.low = pivot, .high = pivot};
  if (in_lanes > 0) all = sum_row(values, in_lanes, pivot);
  for (size_t i = in_lanes; i < count; i++) add_value(&all, values[i], pivot, true);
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
  for (size_t i = 0; i < block.width; i++) n_lacking += strip->specials[i] == strip->count[i];
  if (n_lacking == 0) return;
  float firsts[STRIP_COLUMNS] = {0};
  for (size_t row = block.n_rows; row-- > 0;)
    for (size_t i = 0; i < block.width; i++)
      firsts[i] = finite_or(block.values[row * block.stride + i], firsts[i]);
  for (size_t i = 0; i < block.width; i++)
    if (strip->specials[i] == strip->count[i])
      strip->pivot[i] = strip->low[i] = strip->high[i] = firsts[i];
}

ALWAYS_INLINE void add_rows(Strip *restrict strip, const float *restrict values, Block block,
                            size_t n_rows, bool masks) {
  for (size_t i = 0; i < block.width; i++) {
    Lane own = LOAD_LANE(strip, i);
    UNROLL_8 for (size_t row = 0; row < n_rows; row++)
        add_value(&own, values[row * block.stride + i], strip->pivot[i], masks);
    STORE_LANE(strip, i, own);
  }
}

ALWAYS_INLINE bool has_specials(const float *values, Block block) {
  uint32_t largest = 0;
  for (size_t i = 0; i < block.width; i++) {
    UNROLL_8 for (size_t row = 0; row < TALLY_ROWS; row++) {
      uint32_t magnitude = bits_of_float(values[row * block.stride + i]) & ~FLOAT_SIGN;
      largest = HIGHER(largest, magnitude);
    }
  }
  return largest >= FLOAT_INFINITY;
}

VECTORISED static void add_block(Strip *restrict strip, Block block) {
  choose_pivots(strip, block);
  size_t row = 0;
  for (; row + TALLY_ROWS <= block.n_rows; row += TALLY_ROWS) {
    const float *values = block.values + row * block.stride;
    if (has_specials(values, block))
      add_rows(strip, values, block, TALLY_ROWS, true);
    else
      add_rows(strip, values, block, TALLY_ROWS, false);
  }
  for (; row < block.n_rows; row++)
    add_rows(strip, block.values + row * block.stride, block, 1, true);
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
