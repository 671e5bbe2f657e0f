// tensor_histogram(ref, bins): a row for each bin.
#include "analysis/histogram.h"
#include "kernel/decode.h"
#include "sqlite/one_tensor.h"

enum { DEFAULT_BINS = 20, BAR_WIDTH = 40 };

static bool enter(Scan *scan, Error *error) {
  Histogram *histogram = scan->state;
  Text given = text_trim(scan->arguments[1].text);
  uint64_t n_bins = DEFAULT_BINS;
  text_drop(&given, ".0");
  if (given.data && (!text_take_number(&given, &n_bins) || given.size || n_bins == 0 ||
                     n_bins > MAX_HISTOGRAM_BINS))
    return misuse(error, "the bins of tensor_histogram must be a whole number from 1 to %d",
                  MAX_HISTOGRAM_BINS);
  Tensor *tensor = scan_open_tensor(scan, (Text){0}, error);
  if (!tensor) return false;
  if (!tensor_is_decoded(tensor))
    return misuse(error, "it holds strings, not numbers") || blame_tensor(tensor, error);
  bool ok = tensor_histogram(tensor, n_bins, &scan->arena, histogram, error);
  scan->n_rows = histogram->n_bins;
  return ok;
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
  Buffer bar = {0};
  for (uint64_t n = divide_up(histogram_of(scan)->counts[scan->row] * BAR_WIDTH,
                              histogram_of(scan)->tallest);
       n; n--)
    buffer_add_text(&bar, TEXT("█"));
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
    .arguments = {"source", "bins"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(Histogram),
    .reads_own_arguments = true,
    .enter = enter,
};
