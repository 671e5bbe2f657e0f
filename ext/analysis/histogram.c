// One pass finds the range, unless it is given, and a second counts. Each worker counts into
// tallies of its own, which are added up at the end.
#include "analysis/histogram.h"

#include <assert.h>

#include "analysis/stats.h"
#include "kernel/scaled.h"
#include "kernel/vector.h"

enum {
  // Neighbouring values go to different copies of a small tally, since an addition to one counter
  // must wait for the last.
  COPIES = 4,
  SMALL_TALLY = 1024,
  CACHE_LINE_COUNTERS = 8,
  // How many elements for each possible code make it quicker to count the codes, and bin only them.
  ELEMENTS_FOR_CODE = 16,
  // Up to here, it is quicker to compare floats with every edge than to find each one's bin.
  FEW_BINS = 32,
  BATCH = 1024,
};

typedef struct {
  size_t n_bins;
  double *limits; // the edges, but the last is just above its own, which the last bin includes
  double bins_per_half;

  size_t tally_size; // the number of bins, or of codes
  size_t copies;
  size_t worker_stride;
  uint64_t *tallies;
} Counting;

// Halves, since the whole width may be more than a double holds.
static double half_width(const Histogram *histogram) {
  return histogram->edges[histogram->n_bins] / 2 - histogram->edges[0] / 2;
}

static void place_edges(Histogram *histogram, double low, double high) {
  if (low == high) {
    low -= 0.5;
    high += 0.5;
  }
  double *edges = histogram->edges;
  edges[0] = low;
  edges[histogram->n_bins] = high;
  double half_step = half_width(histogram) / (double)histogram->n_bins;
  for (size_t i = 1; i < histogram->n_bins; i++) {
    double edge = (low / 2 + (double)i * half_step) * 2;
    edges[i] = larger(edges[i - 1], smaller(edge, high));
  }
}

// Any value gets a guess that is a bin.
VECTORISED static void guess_bins(const Counting *counting, const double *restrict values,
                                  size_t count, uint32_t *restrict guesses) {
  double half_low = counting->limits[0] / 2;
  double bins_per_half = counting->bins_per_half;
  uint64_t last = bits_of_double((double)(counting->n_bins - 1));
  for (size_t i = 0; i < count; i++) {
    // As bits, even a NaN is beyond the last.
    uint64_t position = bits_of_double(fabs((values[i] / 2 - half_low) * bins_per_half));
    guesses[i] = (uint32_t)(int32_t)double_of_bits(LOWER(position, last));
  }
}

// A NaN or an Inf is not.
static bool is_in_range(const Counting *counting, double value) {
  return value >= counting->limits[0] && value < counting->limits[counting->n_bins];
}

static size_t search_bins(const Counting *counting, double value) {
  size_t first = 0;
  size_t last = counting->n_bins - 1;
  while (first < last) {
    size_t middle = (first + last + 1) / 2;
    if (value >= counting->limits[middle])
      first = middle;
    else
      last = middle - 1;
  }
  return first;
}

// Where the worker's copies begin. They are all the same one if the tally is large.
static void find_copies(const Counting *counting, unsigned worker, uint64_t **copies) {
  uint64_t *own = counting->tallies + worker * counting->worker_stride;
  for (size_t i = 0; i < COPIES; i++) copies[i] = own + i % counting->copies * counting->tally_size;
}

// Arithmetic nearly always finds the bin, but the edges as shown have the last word.
static void count_batch(const Counting *counting, const double *values, size_t count,
                        uint64_t *const *copies) {
  BATCH_ALIGNED uint32_t guesses[BATCH];
  guess_bins(counting, values, count, guesses);
  const double *limits = counting->limits;
  UNROLL_8 for (size_t i = 0; i < count; i++) {
    double value = values[i];
    size_t guess = guesses[i];
    if (__builtin_expect(value >= limits[guess] && value < limits[guess + 1], true))
      copies[i % COPIES][guess]++;
    else if (is_in_range(counting, value))
      copies[i % COPIES][search_bins(counting, value)]++;
  }
}

static bool count_values(void *result, const Chunk *chunk, Error *error) {
  (void)result;
  (void)error;
  const Counting *counting = chunk->job->context;
  const Dtype *dtype = chunk->job->tensors[0]->dtype;
  uint64_t *copies[COPIES];
  find_copies(counting, chunk->worker, copies);
  BATCH_ALIGNED double space[BATCH];
  for (size_t at = 0; at < chunk->count; at += BATCH) {
    size_t step = min_u64(chunk->count - at, BATCH);
    const void *elements = element_at(dtype, chunk->elements[0], at);
    count_batch(counting, decode_doubles(dtype, elements, step, space).values, step, copies);
  }
  return true;
}

// The least float32 that is not below the limit.
static float float_ceiling(double limit) {
  float nearest = (float)limit;
  return nearest < limit ? nextafterf(nearest, INFINITY) : nearest;
}

// A bin has the values that reach its limit, less those that reach the next.
VECTORISED static void count_between(const float *values, size_t count, const float *limits,
                                     size_t n_bins, uint64_t *tally) {
  uint32_t reaching_last = 0;
  for (size_t edge = 0; edge <= n_bins; edge++) {
    uint32_t reaching = 0;
    UNROLL_8 for (size_t i = 0; i < count; i++) reaching += values[i] >= limits[edge];
    if (edge > 0) tally[edge - 1] += reaching_last - reaching;
    reaching_last = reaching;
  }
}

static bool count_in_few_bins(void *result, const Chunk *chunk, Error *error) {
  (void)result;
  (void)error;
  const Counting *counting = chunk->job->context;
  const Dtype *dtype = chunk->job->tensors[0]->dtype;
  assert(counting->n_bins <= FEW_BINS);
  float limits[FEW_BINS + 1];
  for (size_t i = 0; i <= counting->n_bins; i++) limits[i] = float_ceiling(counting->limits[i]);
  uint64_t *copies[COPIES];
  find_copies(counting, chunk->worker, copies);
  BATCH_ALIGNED float space[FLOAT_BATCH];
  for (size_t at = 0; at < chunk->count; at += FLOAT_BATCH) {
    size_t step = min_u64(chunk->count - at, FLOAT_BATCH);
    const void *elements = element_at(dtype, chunk->elements[0], at);
    const float *values = decode_floats(dtype, elements, step, space);
    count_between(values, step, limits, counting->n_bins, copies[0]);
  }
  return true;
}

ALWAYS_INLINE void tally_codes(const char *codes, size_t size, size_t count,
                               uint64_t *const *copies) {
  size_t at = 0;
  for (; at + COPIES <= count; at += COPIES) {
    UNROLL_8 for (size_t i = 0; i < COPIES; i++)
        copies[i][load_le(codes + (at + i) * size, size)]++;
  }
  for (; at < count; at++) copies[0][load_le(codes + at * size, size)]++;
}

static bool count_codes(void *result, const Chunk *chunk, Error *error) {
  (void)result;
  (void)error;
  uint64_t *copies[COPIES];
  find_copies(chunk->job->context, chunk->worker, copies);
  if (chunk->job->tensors[0]->dtype->size == 1)
    tally_codes(chunk->elements[0], 1, chunk->count, copies);
  else
    tally_codes(chunk->elements[0], 2, chunk->count, copies);
  return true;
}

// How many codes its dtype has, if counting those is the quicker way; else zero.
static size_t codes_to_count(const Tensor *tensor) {
  if (tensor->dtype->size > 2) return 0;
  size_t n_codes = (size_t)1 << (8 * tensor->dtype->size);
  return tensor->elements >= n_codes * ELEMENTS_FOR_CODE ? n_codes : 0;
}

static bool start_counting(Counting *counting, const Histogram *histogram, size_t tally_size,
                           unsigned workers, Arena *arena, Error *error) {
  size_t n_bins = histogram->n_bins;
  *counting = (Counting){.n_bins = n_bins, .tally_size = tally_size};
  if (half_width(histogram) > 0) counting->bins_per_half = (double)n_bins / half_width(histogram);
  counting->limits = NEW(arena, double, n_bins + 1, error);
  if (!counting->limits) return false;
  memcpy(counting->limits, histogram->edges, n_bins * sizeof(double));
  counting->limits[n_bins] = nextafter(histogram->edges[n_bins], INFINITY);

  counting->copies = tally_size <= SMALL_TALLY ? COPIES : 1;
  counting->worker_stride = counting->copies * tally_size + CACHE_LINE_COUNTERS;
  counting->tallies = NEW(arena, uint64_t, workers * counting->worker_stride, error);
  return counting->tallies != NULL;
}

// Adds all the tallies to the first.
static void join_tallies(const Counting *counting, unsigned workers) {
  for (unsigned worker = 0; worker < workers; worker++) {
    uint64_t *copies[COPIES];
    find_copies(counting, worker, copies);
    for (size_t copy = worker == 0 ? 1 : 0; copy < counting->copies; copy++)
      for (size_t i = 0; i < counting->tally_size; i++) counting->tallies[i] += copies[copy][i];
  }
}

static uint64_t *bin_codes(const Counting *counting, const Dtype *dtype, Arena *arena,
                           Error *error) {
  uint64_t *counts = NEW(arena, uint64_t, counting->n_bins, error);
  if (!counts) return NULL;
  for (size_t code = 0; code < counting->tally_size; code++) {
    if (counting->tallies[code] == 0) continue;
    uint16_t element = (uint16_t)code;
    float space;
    float value = *decode_floats(dtype, &element, 1, &space);
    if (is_in_range(counting, value))
      counts[search_bins(counting, value)] += counting->tallies[code];
  }
  return counts;
}

static bool count_bins(Tensor *tensor, Histogram *histogram, Arena *arena, Error *error) {
  unsigned workers = tensor->owner->workers->threads;
  size_t n_codes = codes_to_count(tensor);
  size_t tally_size = n_codes ? n_codes : histogram->n_bins;
  Counting counting;
  if (!start_counting(&counting, histogram, tally_size, workers, arena, error)) return false;
  Reducer reducer = {.add = count_values, .ignores_order = true};
  if (n_codes)
    reducer.add = count_codes;
  else if (histogram->n_bins <= FEW_BINS && dtype_fits_float(tensor->dtype))
    reducer.add = count_in_few_bins;
  if (!job_run(&(Job){&reducer, {tensor}, .context = &counting}, error)) return false;
  join_tallies(&counting, workers);
  histogram->counts =
      n_codes ? bin_codes(&counting, tensor->dtype, arena, error) : counting.tallies;
  return histogram->counts != NULL;
}

bool tensor_histogram(Tensor *tensor, size_t n_bins, const ValueRange *range, Arena *arena,
                      Histogram *histogram, Error *error) {
  *histogram = (Histogram){0};
  ValueRange own;
  if (!range) {
    Stats stats;
    if (!job_run(&(Job){&stats_reducer, {tensor}, .result = &stats}, error)) return false;
    if (stats.finite == 0) return true;
    own = (ValueRange){stats.min.real, stats.max.real};
    range = &own;
  }

  histogram->n_bins = n_bins;
  histogram->edges = NEW(arena, double, n_bins + 1, error);
  if (!histogram->edges) return false;
  place_edges(histogram, range->low, range->high);
  if (!count_bins(tensor, histogram, arena, error)) return false;
  for (size_t bin = 0; bin < n_bins; bin++)
    histogram->tallest = max_u64(histogram->tallest, histogram->counts[bin]);
  return true;
}
