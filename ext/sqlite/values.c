// tensor_values(source, name) or (ref): a row for each element.
#include <math.h>

#include "read/read.h"
#include "sqlite/columns.h"
#include "sqlite/one_tensor.h"

enum {
  SMALLEST_WINDOW = 256, // elements; whole blocks
  LARGEST_WINDOW = 65536,
  WINDOW_GROWTH = 4,
  LARGEST_REORDERED_BYTES = 8 * MIB,
};

typedef struct {
  Tensor *tensor;
  Buffer window;
  uint64_t first, count;
} State;

static bool enter(Scan *scan, Error *error) {
  State *state = scan->state;
  state->tensor = scan_open_tensor(scan, scan->arguments[1].text, error);
  if (!state->tensor) return false;
  scan->n_rows = state->tensor->elements;
  return tensor_prepare(state->tensor, error);
}

static void leave(Scan *scan) { buffer_free(&((State *)scan->state)->window); }

// A window of a transposed tensor takes as many reads, however short it is.
static uint64_t largest_window(const Tensor *tensor) {
  uint64_t worthwhile = min_u64(tensor->chunk, LARGEST_REORDERED_BYTES / tensor->dtype->size);
  return max_u64(worthwhile, LARGEST_WINDOW);
}

// The window grows while rows are asked for in order.
static uint64_t next_window(const Scan *scan, uint64_t first) {
  const State *state = scan->state;
  const Tensor *tensor = state->tensor;
  uint64_t count = SMALLEST_WINDOW;
  if (first == state->first + state->count)
    count = max_u64(count, min_u64(WINDOW_GROWTH * state->count, largest_window(tensor)));
  count = min_u64(count, min_u64(scan->n_rows, scan->selection.end) - first);
  return divide_up(count, tensor->dtype->block) * tensor->dtype->block;
}

static bool cover_row(const Scan *scan, Error *error) {
  State *state = scan->state;
  if (scan->row - state->first < state->count) return true;
  Tensor *tensor = state->tensor;
  uint64_t first = scan->row - scan->row % tensor->dtype->block;
  uint64_t count = next_window(scan, first);
  state->count = 0;
  state->window.size = 0;
  void *space = buffer_extend(&state->window, dtype_bytes(tensor->dtype, count));
  if (!buffer_ok(&state->window, error)) return false;
  if (!tensor_read(tensor, first, count, space, error)) return false;
  if (!tensor_verify(tensor, VERIFY_READ, error)) return false;
  state->first = first;
  state->count = count;
  return true;
}

static bool read_position(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_count(out, scan->row);
}

static bool read_indices(Scan *scan, sqlite3_context *out, Error *error) {
  Box box;
  box_of_range(((const State *)scan->state)->tensor->shape, scan->row, 1, &box);
  return result_shape(out, (Shape){box.rank, box.start}, error);
}

static bool read_value(Scan *scan, sqlite3_context *out, Error *error) {
  const State *state = scan->state;
  if (!cover_row(scan, error)) return false;
  return result_element(out, state->tensor, state->window.data, scan->row - state->first, error);
}

static bool read_kind(Scan *scan, sqlite3_context *out, Error *error) {
  const State *state = scan->state;
  if (state->tensor->dtype->kind == KIND_STRING) return result_string(out, "finite");
  if (!cover_row(scan, error)) return false;
  Exact value = exact_element(state->tensor->dtype, state->window.data, scan->row - state->first);
  if (isnan(value.real) || isnan(value.imaginary)) return result_string(out, "nan");
  if (isinf(value.real) || isinf(value.imaginary)) return result_string(out, "inf");
  return result_string(out, "finite");
}

static const Column columns[] = {
    {"position", "INTEGER", read_position, .is_row_number = true},
    {"indices", "TEXT", read_indices, .check = check_shape_literal},
    {"value", "", .read = read_value},
    {"kind", "TEXT", .read = read_kind},
    {0},
};

const Table values_table = {
    .name = "tensor_values",
    .arguments = {"source", "name"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(State),
    .reads_own_arguments = true,
    .enter = enter,
    .leave = leave,
};
