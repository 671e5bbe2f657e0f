// The sums behind the statistics of many short rows, or of many columns, of floats. They take one
// pass, and need no range beforehand. Any thread may call these.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Of fewer than 2^32 values. The pivot is the first finite one, and the sums are of the finite
// values' distances from it. If there is none, only the counts mean anything.
typedef struct {
  uint32_t count, nans, infs, zeros;
  float pivot, low, high;
  double sum, squares;
} Tally;

Tally tally_row(const float *values, size_t count);

enum {
  STRIP_COLUMNS = 256,
  TALLY_ROWS = 4, // columns are quickest to sum by multiples of this many rows
};

// The tallies of neighbouring columns, field by field. They start as zeros.
typedef struct {
  _Alignas(64) double sum[STRIP_COLUMNS];
  double squares[STRIP_COLUMNS];
  float pivot[STRIP_COLUMNS], low[STRIP_COLUMNS], high[STRIP_COLUMNS];
  uint32_t count[STRIP_COLUMNS], specials[STRIP_COLUMNS], nans[STRIP_COLUMNS], zeros[STRIP_COLUMNS];
} Strip;

// Adds `count` values, in rows of `width`, of which the last may be short.
void tally_columns(Strip *strips, size_t width, const float *values, size_t count);
Tally tally_of_column(const Strip *strips, size_t column);
