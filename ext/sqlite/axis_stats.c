// tensor_axis_stats(ref, axis): the statistics at each position along an axis.
#include <stdlib.h>

#include "analysis/axis_stats.h"
#include "ops/derived.h"
#include "sqlite/one_tensor.h"
#include "sqlite/statistics.h"

typedef struct {
  StatsRows rows;
  Checkpoint *holder; // of `tensor`, if that is decoded from blocks
  Tensor *tensor;
  int axis;
  // The positions that are measured at once, and their statistics.
  ElementRange window;
  Stats *stats;
} State;

static uint64_t window_size(const Scan *scan) {
  return divide_up(scan->n_rows, divide_up(scan->n_rows, MAX_POSITIONS_AT_ONCE));
}

static bool measure_window(Scan *scan, Error *error) {
  State *state = scan->state;
  uint64_t size = window_size(scan), first = scan->row - scan->row % size;
  if (!state->stats) {
    state->stats = allocate(size * sizeof *state->stats, error);
    if (!state->stats) return false;
    ask_for_huge_pages((char *)state->stats, size * sizeof *state->stats);
  }
  ElementRange window = {first, min_u64(size, scan->n_rows - first)};
  state->window = (ElementRange){0};
  if (!measure_along_axis(state->tensor, state->axis, window, state->stats, error)) return false;
  state->window = window;
  return true;
}

static bool find_stats(Scan *scan, RowStats *row, Error *error) {
  State *state = scan->state;
  bool is_at_hand = scan->row - state->window.first < state->window.count;
  if (!is_at_hand && !measure_window(scan, error)) return false;
  *row = (RowStats){&state->stats[scan->row - state->window.first], state->tensor->dtype};
  return true;
}

static bool parse_axis(Text given, int64_t *axis, Error *error) {
  given = text_trim(given);
  bool is_negative = text_take(&given, "-");
  uint64_t number;
  if (!parse_whole_number(given, &number))
    return misuse(error, "the axis of tensor_axis_stats must be a whole number");
  *axis = is_negative ? -(int64_t)number : (int64_t)number;
  return true;
}

static bool enter(Scan *scan, Error *error) {
  State *state = scan->state;
  state->rows.find = find_stats;
  int64_t axis;
  if (!parse_axis(scan->arguments[1].text, &axis, error)) return false;
  Tensor *tensor = scan_open_numbers(scan, error);
  if (!tensor) return false;
  if (!resolve_axis(tensor, axis, &state->axis, error)) {
    error_blame(error, scan->contents.file, (Text){0});
    return false;
  }
  state->holder = checkpoint_new(tensor->owner->snapshot, tensor->owner->name, error);
  if (!state->holder) return false;
  state->tensor = real_elements_of(state->holder, tensor, error);
  if (!state->tensor) return false;
  scan->n_rows = (uint64_t)tensor->shape.dims[state->axis];
  return true;
}

static void leave(Scan *scan) {
  State *state = scan->state;
  free(state->stats);
  checkpoint_release(state->holder);
}

static bool read_position(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_count(out, scan->row);
}

static bool read_count(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const State *state = scan->state;
  return result_count(out, state->tensor->elements / scan->n_rows);
}

static const Column columns[] = {
    {"position", "INTEGER", read_position, .is_row_number = true},
    {"elements", "INTEGER", .read = read_count},
    {0},
};

const Table axis_stats_table = {
    .name = "tensor_axis_stats",
    .arguments = {"source", "axis"},
    .n_required = 2,
    .columns = {columns, statistics_columns},
    .state_size = sizeof(State),
    .reads_own_arguments = true,
    .enter = enter,
    .leave = leave,
};
