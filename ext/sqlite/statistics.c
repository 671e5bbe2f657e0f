#include "sqlite/statistics.h"

static bool result_extreme(sqlite3_context *out, const Dtype *dtype, Exact value) {
  if (dtype_is_integer(dtype) && result_integer(out, value)) return true;
  return result_real(out, value.real + 0.0); // the sum has no negative zero
}

#define STATISTIC(name, is_defined, result) \
  static bool read_##name(Scan *scan, sqlite3_context *out, Error *error) { \
    RowStats row = {0}; \
    if (!((const StatsRows *)scan->state)->find(scan, &row, error)) return false; \
    const Stats *stats = row.stats; \
    if (!stats || !(is_defined)) return true; \
    return result; \
  }

STATISTIC(min, stats->finite, result_extreme(out, row.dtype, stats->min))
STATISTIC(max, stats->finite, result_extreme(out, row.dtype, stats->max))
STATISTIC(mean, stats->finite, result_real(out, stats_mean(stats)))
STATISTIC(std, stats->finite, result_real(out, stats_std(stats)))
STATISTIC(l2, stats->finite, result_real(out, stats_l2(stats)))
STATISTIC(nans, true, result_count(out, stats->nans))
STATISTIC(infs, true, result_count(out, stats->infs))
STATISTIC(zeros, true, result_count(out, stats->zeros))

const Column statistics_columns[] = {
    {"min", "NUMERIC", .read = read_min},
    {"max", "NUMERIC", .read = read_max},
    {"mean", "REAL", .read = read_mean},
    {"std", "REAL", .read = read_std},
    {"l2", "REAL", .read = read_l2},
    {"nans", "INTEGER", .read = read_nans},
    {"infs", "INTEGER", .read = read_infs},
    {"zeros", "INTEGER", .read = read_zeros},
    {0},
};
