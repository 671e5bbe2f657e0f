// tensor_stats(source): the statistics of each tensor.
#include "analysis/stats.h"
#include "read/read_ahead.h"
#include "sqlite/statistics.h"

typedef struct {
  StatsRows rows;
  ReadAhead ahead;
} State;

static void plan(void *tensors, size_t row, Job *job) {
  Tensor *tensor = ((const TensorList *)tensors)->items[row];
  if (tensor_is_decoded(tensor)) job->tensors[0] = tensor_real(tensor);
}

static bool find_stats(Scan *scan, RowStats *row, Error *error) {
  State *state = scan->state;
  if (!tensor_is_decoded(row_tensor(scan))) return true;
  row->dtype = tensor_real(row_tensor(scan))->dtype;
  row->stats = read_ahead(&state->ahead, &stats_reducer, scan->row, scan_horizon(scan), plan,
                          &scan->contents.tensors, error);
  return row->stats;
}

static const Column columns[] = {{"elements", "INTEGER", .read = read_elements}, {0}};

static bool enter(Scan *scan, Error *error) {
  ((State *)scan->state)->rows.find = find_stats;
  return enter_tensors(scan, error);
}

static void leave(Scan *scan) {
  leave_tensors(scan);
  read_ahead_free(&((State *)scan->state)->ahead);
}

const Table stats_table = {
    .name = "tensor_stats",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {tensor_leading_columns, columns, statistics_columns, tensor_hidden_columns},
    .state_size = sizeof(State),
    .enter = enter,
    .leave = leave,
};
