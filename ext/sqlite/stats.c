// tensor_stats(source): the statistics of each tensor.
#include "analysis/stats.h"
#include "read/read_ahead.h"
#include "sqlite/columns.h"

static void plan(void *checkpoint, size_t row, Job *job) {
  Tensor *tensor = ((Checkpoint *)checkpoint)->tensors.items[row];
  if (tensor_is_decoded(tensor)) job->tensors[0] = tensor;
}

// NULL for a tensor that isn't numbers.
static bool row_stats(Scan *scan, const Stats **stats, Error *error) {
  *stats = NULL;
  return !tensor_is_decoded(row_tensor(scan)) ||
         (*stats = read_ahead(scan->state, &stats_reducer, scan->row, scan_horizon(scan), plan,
                              scan->checkpoint, error));
}

static bool result_extreme(const Scan *scan, sqlite3_context *out, Exact value) {
  if (!dtype_is_integer(row_tensor(scan)->dtype) || exact_integer(value) > INT64_MAX)
    return result_real(out, value.real + 0.0);
  sqlite3_result_int64(out, (sqlite3_int64)exact_integer(value));
  return true;
}

#define STATISTIC(name, is_defined, result) \
  static bool read_##name(Scan *scan, sqlite3_context *out, Error *error) { \
    const Stats *stats; \
    return row_stats(scan, &stats, error) && (!stats || !(is_defined) || (result)); \
  }

STATISTIC(min, stats->finite, result_extreme(scan, out, stats->min))
STATISTIC(max, stats->finite, result_extreme(scan, out, stats->max))
STATISTIC(mean, stats->finite, result_real(out, stats_mean(stats)))
STATISTIC(std, stats->finite, result_real(out, stats_std(stats)))
STATISTIC(l2, stats->finite, result_real(out, stats_l2(stats)))
STATISTIC(nans, true, result_count(out, stats->nans))
STATISTIC(infs, true, result_count(out, stats->infs))
STATISTIC(zeros, true, result_count(out, stats->zeros))

static const Column columns[] = {
    {"elements", "INTEGER", .read = read_elements},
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

static void leave(Scan *scan) { read_ahead_free(scan->state); }

const Table stats_table = {
    .name = "tensor_stats",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {tensor_leading_columns, columns, tensor_hidden_columns},
    .state_size = sizeof(ReadAhead),
    .enter = enter_tensors,
    .leave = leave,
};
