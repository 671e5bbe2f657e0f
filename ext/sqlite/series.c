// generate_series(start, stop, step): a row for each whole number, as in SQLite's shell.
#include "sqlite/scan.h"
#include "sqlite/shell.h"

typedef struct {
  int64_t start, stop, step;
} Series;

// Leaves the number as it is if the argument was not given.
static bool parse_integer(Text text, int64_t *number, Error *error) {
  if (!text.data) return true;
  bool is_negative = text_take(&text, "-");
  uint64_t size;
  if (!parse_whole_number(text, &size) || size > INT64_MAX)
    return misuse(error, "generate_series takes whole numbers");
  *number = is_negative ? -(int64_t)size : (int64_t)size;
  return true;
}

static bool enter(Scan *scan, Error *error) {
  Series *series = scan->state;
  *series = (Series){.stop = UINT32_MAX, .step = 1};
  if (!parse_integer(scan->arguments[0].text, &series->start, error)) return false;
  if (!parse_integer(scan->arguments[1].text, &series->stop, error)) return false;
  if (!parse_integer(scan->arguments[2].text, &series->step, error)) return false;
  if (series->step == 0) series->step = 1;
  bool rises = series->step > 0;
  int64_t low = rises ? series->start : series->stop;
  int64_t high = rises ? series->stop : series->start;
  uint64_t stride = (uint64_t)(rises ? series->step : -series->step);
  scan->n_rows = low > high ? 0 : ((uint64_t)high - (uint64_t)low) / stride + 1;
  return true;
}

static bool read_value(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const Series *series = scan->state;
  uint64_t value = (uint64_t)series->start + scan->row * (uint64_t)series->step;
  sqlite3_result_int64(out, (sqlite3_int64)value);
  return true;
}

static const Column columns[] = {{"value", "INTEGER", .read = read_value}, {0}};

const Table series_table = {
    .name = "generate_series",
    .arguments = {"start", "stop", "step"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(Series),
    .reads_own_arguments = true,
    .enter = enter,
};
