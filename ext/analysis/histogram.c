#include "analysis/histogram.h"

#include "analysis/stats.h"
#include "kernel/scaled.h"

// Halves, since the whole width may be more than a double holds.
static double half_width(const Histogram *histogram) {
  return histogram->edges[histogram->n_bins] / 2 - histogram->edges[0] / 2;
}

static void place_edges(Histogram *histogram, double low, double high) {
  double *edges = histogram->edges, margin = low == high ? 0.5 : 0,
         n_bins = (double)histogram->n_bins;
  edges[0] = low - margin;
  edges[histogram->n_bins] = high + margin;
  double half_step = half_width(histogram) / n_bins;
  for (size_t i = 1; i < histogram->n_bins; i++)
    edges[i] =
        larger(edges[i - 1], smaller((edges[0] / 2 + (double)i * half_step) * 2, high + margin));
}

// Arithmetic nearly always finds the bin, but the edges as shown have the last word.
static size_t bin_of(const Histogram *histogram, double value, double bins_per_half) {
  const double *edges = histogram->edges;
  size_t first = 0, last = histogram->n_bins - 1;
  size_t guess =
      (size_t)(int64_t)smaller(larger((value / 2 - edges[0] / 2) * bins_per_half, 0), (double)last);
  if (value >= edges[guess] && value < edges[guess + 1]) return guess;
  while (first < last) {
    size_t middle = (first + last + 1) / 2;
    if (value >= edges[middle])
      first = middle;
    else
      last = middle - 1;
  }
  return first;
}

// Each worker has counts of its own, a cache line apart.
static size_t stride_of(const Histogram *histogram) { return histogram->n_bins + 8; }

static bool count_values(void *result, const Chunk *chunk, Error *error) {
  (void)result;
  (void)error;
  const Histogram *histogram = chunk->job->context;
  const Dtype *dtype = chunk->job->tensors[0]->dtype;
  uint64_t *counts = histogram->counts + chunk->worker * stride_of(histogram);
  double bins_per_half =
      half_width(histogram) > 0 ? (double)histogram->n_bins / half_width(histogram) : 0;
  Exact values[EXACT_BATCH];
  for (size_t at = 0, step; (step = min_u64(chunk->count - at, EXACT_BATCH)); at += step) {
    decode_exact(dtype, element_at(dtype, chunk->elements[0], at), step, values);
    take_magnitudes(dtype, values, step);
    for (size_t i = 0; i < step; i++)
      if (isfinite(values[i].real)) counts[bin_of(histogram, values[i].real, bins_per_half)]++;
  }
  return true;
}

bool tensor_histogram(Tensor *tensor, size_t n_bins, Arena *arena, Histogram *histogram,
                      Error *error) {
  Stats stats;
  *histogram = (Histogram){0};
  if (!job_run(&(Job){&stats_reducer, {tensor}, .result = &stats}, error)) return false;
  if (stats.finite == 0) return true;
  unsigned workers = tensor->owner->workers->threads;
  histogram->n_bins = n_bins;
  if (!(histogram->edges = NEW(arena, double, n_bins + 1, error)) ||
      !(histogram->counts = NEW(arena, uint64_t, workers * stride_of(histogram), error)))
    return false;
  place_edges(histogram, stats.min.real, stats.max.real);
  if (!job_run(&(Job){&(Reducer){.add = count_values}, {tensor}, .context = histogram}, error))
    return false;
  for (size_t bin = 0; bin < n_bins; bin++) {
    for (unsigned worker = 1; worker < workers; worker++)
      histogram->counts[bin] += histogram->counts[worker * stride_of(histogram) + bin];
    histogram->tallest = max_u64(histogram->tallest, histogram->counts[bin]);
  }
  return true;
}
