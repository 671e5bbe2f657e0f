// tensor_histogram(ref, bins, range): a row for each bin.
#include <math.h>

#include "analysis/histogram.h"
#include "base/json.h"
#include "sqlite/one_tensor.h"

enum { DEFAULT_BINS = 20, BAR_WIDTH = 40 };

static bool parse_bins(Text given, uint64_t *n_bins, Error *error) {
  *n_bins = DEFAULT_BINS;
  if (!given.data) return true;
  if (parse_whole_number(given, n_bins) && *n_bins >= 1 && *n_bins <= MAX_HISTOGRAM_BINS)
    return true;
  return misuse(error, "the bins of tensor_histogram must be a whole number from 1 to %d",
                MAX_HISTOGRAM_BINS);
}

static bool read_end(const Json *end, double *value) {
  return json_read_real(end, value) && isfinite(*value);
}

static bool parse_range(Text given, Arena *arena, ValueRange *range, Error *error) {
  const Json *ends = json_parse(given, arena, error);
  if (!ends && error_is_fatal(error)) return false;
  if (ends && ends->kind == JSON_ARRAY && ends->count == 2) {
    const Json *low = json_first(ends);
    bool are_finite = read_end(low, &range->low) && read_end(low->next, &range->high);
    if (are_finite && range->low <= range->high) return true;
  }
  return misuse(error, "the range of tensor_histogram must be two finite numbers in order, as in "
                       "'[-1, 1]'");
}

static bool enter(Scan *scan, Error *error) {
  uint64_t n_bins;
  if (!parse_bins(scan->arguments[1].text, &n_bins, error)) return false;
  Text given = scan->arguments[2].text;
  ValueRange range;
  if (given.data && !parse_range(given, &scan->arena, &range, error)) return false;
  Tensor *tensor = scan_open_numbers(scan, error);
  if (!tensor) return false;
  Histogram *histogram = scan->state;
  if (!tensor_histogram(tensor, n_bins, given.data ? &range : NULL, &scan->arena, histogram, error))
    return false;
  scan->n_rows = histogram->n_bins;
  return true;
}

static const Histogram *histogram_of(const Scan *scan) { return scan->state; }

static bool read_low(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_real(out, histogram_of(scan)->edges[scan->row]);
}

static bool read_high(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_real(out, histogram_of(scan)->edges[scan->row + 1]);
}

static bool read_count(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_count(out, histogram_of(scan)->counts[scan->row]);
}

// Rounded up, so that a lone outlier shows.
static bool read_bar(Scan *scan, sqlite3_context *out, Error *error) {
  const Histogram *histogram = histogram_of(scan);
  uint64_t tallest = max_u64(histogram->tallest, 1);
  uint64_t width = divide_up(histogram->counts[scan->row] * BAR_WIDTH, tallest);
  Buffer bar = {0};
  for (uint64_t i = 0; i < width; i++) buffer_add_text(&bar, TEXT("█"));
  return result_buffer(out, &bar, error);
}

static const Column columns[] = {
    {"low", "REAL", .read = read_low},
    {"high", "REAL", .read = read_high},
    {"count", "INTEGER", .read = read_count},
    {"bar", "TEXT", .read = read_bar},
    {0},
};

const Table histogram_table = {
    .name = "tensor_histogram",
    .arguments = {"source", "bins", "range"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(Histogram),
    .reads_own_arguments = true,
    .enter = enter,
};
