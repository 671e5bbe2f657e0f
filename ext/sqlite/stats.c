// tensor_stats(source): the statistics of each tensor.
#include "analysis/stats.h"
#include "read/read_ahead.h"
#include "sqlite/columns.h"

typedef struct {
  TensorRows rows;
  ReadAhead ahead;
} State;

static void plan(void *tensors, size_t row, Job *job) {
  Tensor *tensor = ((const TensorList *)tensors)->items[row];
  if (tensor_is_decoded(tensor)) job->tensors[0] = tensor_real(tensor);
}

// NULL for a tensor that isn't numbers.
static bool row_stats(Scan *scan, const Stats **stats, Error *error) {
  State *state = scan->state;
  *stats = NULL;
  if (!tensor_is_decoded(row_tensor(scan))) return true;
  *stats = read_ahead(&state->ahead, &stats_reducer, scan->row, scan_horizon(scan), plan,
                      &scan->contents.tensors, error);
  return *stats;
}

static bool result_extreme(const Scan *scan, sqlite3_context *out, Exact value) {
  if (dtype_is_integer(tensor_real(row_tensor(scan))->dtype) && result_integer(out, value))
    return true;
  return result_real(out, value.real + 0.0); // the sum has no negative zero
}

#define STATISTIC(name, is_defined, result) \
  static bool read_##name(Scan *scan, sqlite3_context *out, Error *error) { \
    const Stats *stats; \
    if (!row_stats(scan, &stats, error)) return false; \
    if (!stats || !(is_defined)) return true; \
    return result; \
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

static void leave(Scan *scan) {
  leave_tensors(scan);
  read_ahead_free(&((State *)scan->state)->ahead);
}

const Table stats_table = {
    .name = "tensor_stats",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {tensor_leading_columns, columns, tensor_hidden_columns},
    .state_size = sizeof(State),
    .enter = enter_tensors,
    .leave = leave,
};
