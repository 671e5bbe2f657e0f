// The columns from `min` to `zeros`, for the tables whose rows are statistics.
#pragma once

#include "analysis/stats.h"
#include "sqlite/columns.h"

typedef struct {
  const Stats *stats; // NULL gives NULLs
  const Dtype *dtype; // of the values
} RowStats;

// The state of such a table starts with this, and its `enter` sets `find`.
typedef struct {
  TensorRows tensors; // if it has a row for each
  bool (*find)(Scan *scan, RowStats *row, Error *error);
} StatsRows;

extern const Column statistics_columns[];
