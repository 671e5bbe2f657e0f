// The tensor is cut into shares, and those into chunks: boxes that are read in the tensor's own
// order. So a chunk is some rows, each with a run of elements for each of its positions. A share is
// summed by one thread, and shares are merged in order, so threads never change a result.
#include "analysis/axis_stats.h"

#include <stdlib.h>

#include "read/boxes.h"
#include "read/forecast.h"
#include "read/read.h"
#include "read/stage.h"
#include "read/stored_order.h"

enum {
  SHARE_ELEMENTS = 2 * MIB,
  MOST_SHARE_WIDTH = 8 * KIB, // positions, or columns, whose sums stay in the cache
  LEAST_SHARE_ROWS = 1024,    // for the merging of its columns to cost little
  CHUNK_ELEMENTS = 64 * KIB,
  LONG_RUN = 256,
  // Gathered runs are of use only if they are long, and that takes many rows of few positions.
  GATHERED_WIDTH = KIB,
  GATHERED_ELEMENTS = 512 * KIB,
  ALL_THREADS_BYTES = 32 * MIB,
};

typedef enum {
  BY_RUNS,
  BY_COLUMNS,   // runs are short and rows are many, so each place in a row has its own sums
  BY_GATHERING, // the same, for types wider than float32: each position's runs are read into one
} Method;

// What one thread works in. It is allocated on first use.
typedef struct {
  char *memory;
  void *elements;
  float *floats;
  Strip *strips;
  Stats *stats;
} Workspace;

typedef struct {
  const Tensor *tensor;
  int axis;
  Box box; // all that is measured
  Stats *stats;

  Method method;
  AxisOrder layout; // of a chunk in memory
  int64_t share_sizes[MAX_RANK];
  uint64_t chunk_elements; // at most
  uint64_t width;          // of the rows whose columns are summed; 0 for the other methods
  unsigned threads;

  atomic_bool *is_merged; // for each share
  Workspace workspaces[MAX_THREADS];
} Measurement;

static uint64_t run_length(Shape shape, const AxisOrder *order, int axis) {
  int64_t strides[MAX_RANK];
  packed_strides(shape, order, strides);
  return (uint64_t)strides[axis];
}

static AxisOrder layout_for(const Tensor *tensor, int axis, Method method) {
  AxisOrder layout = {0};
  int count = 0;
  if (method == BY_GATHERING) layout.axes[count++] = (uint8_t)axis;
  for (int place = 0; place < tensor->shape.rank; place++) {
    int next = axis_at(tensor->order, place);
    if (method != BY_GATHERING || next != axis) layout.axes[count++] = (uint8_t)next;
  }
  return layout;
}

// Narrow rows are summed several at a time, as one that fills the vectors.
static uint64_t folded_width(uint64_t width) { return width * max_u64(STRIP_COLUMNS / width, 1); }

static size_t in_cache_lines(uint64_t bytes) { return divide_up(bytes, CACHE_LINE) * CACHE_LINE; }

// The bytes of each part of a workspace.
typedef struct {
  size_t strips, stats, floats, elements;
} PartSizes;

static PartSizes part_sizes(const Measurement *measurement) {
  const Dtype *dtype = measurement->tensor->dtype;
  uint64_t count = measurement->chunk_elements;
  bool is_decoded = dtype_fits_float(dtype) && dtype != DTYPE(FLOAT32);
  return (PartSizes){.strips = divide_up(measurement->width, STRIP_COLUMNS) * sizeof(Strip),
                     .stats = in_cache_lines((uint64_t)measurement->share_sizes[measurement->axis] *
                                             sizeof(Stats)),
                     .floats = is_decoded ? in_cache_lines(count * sizeof(float)) : 0,
                     .elements = in_cache_lines(count * dtype->size)};
}

static size_t bytes_of(PartSizes parts) {
  return parts.strips + parts.stats + parts.floats + parts.elements;
}

static void plan(Measurement *measurement, Tensor *tensor) {
  int axis = measurement->axis;
  Box narrowed = measurement->box;
  uint64_t run = run_length(tensor->shape, tensor->order, axis);
  uint64_t n_rows = tensor->elements / (uint64_t)tensor->shape.dims[axis] / run;
  Method method = dtype_fits_float(tensor->dtype) ? BY_COLUMNS : BY_GATHERING;
  if (run >= LONG_RUN || run >= n_rows) method = BY_RUNS;
  measurement->method = method;
  measurement->layout = layout_for(tensor, axis, method);

  Pace pace = tensor_pace(&tensor, 1);
  uint64_t chunk = method == BY_GATHERING ? GATHERED_ELEMENTS : CHUNK_ELEMENTS;
  if (!tensor_has_one_order(tensor) && tensor->chunk > 0) chunk = max_u64(chunk, pace.chunk);
  uint64_t most_positions = MOST_SHARE_WIDTH;
  if (method == BY_COLUMNS) most_positions /= run;
  if (method == BY_GATHERING) most_positions = GATHERED_WIDTH / run;
  // Shares of equal width, so that none is a sliver.
  uint64_t n_positions = (uint64_t)narrowed.size[axis];
  n_positions = divide_up(n_positions, divide_up(n_positions, most_positions));
  narrowed.size[axis] = (int64_t)n_positions;
  uint64_t share = max_u64(SHARE_ELEMENTS, chunk);
  if (method == BY_COLUMNS) {
    measurement->width = max_u64(n_positions * run, STRIP_COLUMNS);
    // Whole groups of rows, which are summed together.
    uint64_t group = TALLY_ROWS * folded_width(n_positions * run);
    chunk = divide_up(chunk, group) * group;
    share = max_u64(share, LEAST_SHARE_ROWS * measurement->width);
  }
  choose_tile(box_shape(&narrowed), (TileWish){tensor->order, tensor->order, 1, share},
              measurement->share_sizes);
  measurement->chunk_elements = min_u64(chunk, box_elements(&narrowed));

  uint64_t thread_bytes = bytes_of(part_sizes(measurement)) + tensor->buffer_bytes;
  uint64_t threads = min_u64(max_u64(ALL_THREADS_BYTES / thread_bytes, 2), MAX_THREADS);
  measurement->threads = tensor->is_sequential ? 1 : (unsigned)threads;
}

static bool prepare_workspace(const Measurement *measurement, Workspace *space, Error *error) {
  if (space->memory) return true;
  PartSizes parts = part_sizes(measurement);
  space->memory = aligned_alloc(CACHE_LINE, bytes_of(parts));
  if (!space->memory) return fail_memory(error);
  space->strips = (Strip *)space->memory;
  space->stats = (Stats *)(space->memory + parts.strips);
  space->floats = (float *)(space->memory + parts.strips + parts.stats);
  space->elements = space->memory + parts.strips + parts.stats + parts.floats;
  return true;
}

static void add_run(Stats *stats, const Dtype *dtype, const void *elements, size_t count,
                    float *space) {
  if (dtype_fits_float(dtype))
    stats_add_tally(stats, tally_row(decode_floats(dtype, elements, count, space), count));
  else
    stats_add(stats, dtype, elements, count);
}

// `stats` is that of the chunk's first position.
static void add_runs(const Measurement *measurement, const Box *chunk, const Workspace *space,
                     Stats *stats) {
  const Dtype *dtype = measurement->tensor->dtype;
  uint64_t run = run_length(box_shape(chunk), &measurement->layout, measurement->axis);
  uint64_t count = box_elements(chunk);
  int64_t n_positions = chunk->size[measurement->axis];
  for (uint64_t at = 0; at < count;)
    for (int64_t i = 0; i < n_positions; i++, at += run)
      add_run(&stats[i], dtype, element_at(dtype, space->elements, at), run, space->floats);
}

// For BY_COLUMNS, whose chunks have whole rows of their share.
static uint64_t row_length(const Measurement *measurement, const Box *box) {
  uint64_t run = run_length(box_shape(box), &measurement->layout, measurement->axis);
  return run * (uint64_t)box->size[measurement->axis];
}

static void add_columns(const Measurement *measurement, const Box *chunk, const Workspace *space) {
  size_t count = box_elements(chunk);
  const float *values =
      decode_floats(measurement->tensor->dtype, space->elements, count, space->floats);
  tally_columns(space->strips, folded_width(row_length(measurement, chunk)), values, count);
}

static void join_columns(const Measurement *measurement, const Box *share, const Workspace *space) {
  uint64_t row = row_length(measurement, share), width = folded_width(row);
  uint64_t n_positions = (uint64_t)share->size[measurement->axis], run = row / n_positions;
  for (uint64_t column = 0; column < width;)
    for (uint64_t position = 0; position < n_positions; position++)
      for (uint64_t i = 0; i < run; i++, column++)
        stats_add_tally(&space->stats[position], tally_of_column(space->strips, column));
}

static bool add_chunk(const Measurement *measurement, const Box *share, const Box *chunk,
                      const Workspace *space, Error *error) {
  const Tensor *tensor = measurement->tensor;
  int axis = measurement->axis;
  if (!workers_proceed(tensor->owner->workers, error)) return false;
  Target target;
  target_init_packed(&target, space->elements, tensor->dtype->size, box_shape(chunk),
                     &measurement->layout);
  if (!tensor_read_into(tensor, chunk, &target, error)) return blame_tensor(tensor, error);
  if (measurement->method == BY_COLUMNS)
    add_columns(measurement, chunk, space);
  else
    add_runs(measurement, chunk, space, space->stats + (chunk->start[axis] - share->start[axis]));
  return true;
}

static bool sum_share(const Measurement *measurement, const Box *share, Workspace *space,
                      Error *error) {
  if (!prepare_workspace(measurement, space, error)) return false;
  PartSizes parts = part_sizes(measurement);
  memset(space->memory, 0, parts.strips + parts.stats);
  const AxisOrder *order = measurement->tensor->order;
  int64_t sizes[MAX_RANK];
  choose_tile(box_shape(share), (TileWish){order, order, 1, measurement->chunk_elements}, sizes);
  Box chunk;
  box_first_tile(share, sizes, &chunk);
  do {
    if (!add_chunk(measurement, share, &chunk, space, error)) return false;
  } while (box_next_tile(share, sizes, order, &chunk));
  if (measurement->method == BY_COLUMNS) join_columns(measurement, share, space);
  return true;
}

static void merge_share(const Measurement *measurement, const Box *share, const Stats *own) {
  int axis = measurement->axis;
  Stats *stats = measurement->stats + (share->start[axis] - measurement->box.start[axis]);
  size_t count = (size_t)share->size[axis];
  bool is_first = true; // of the shares that have these positions
  for (int other = 0; other < share->rank; other++)
    is_first &= other == axis || share->start[other] == 0;
  if (is_first)
    memcpy(stats, own, count * sizeof *stats);
  else
    for (size_t i = 0; i < count; i++) stats_merge(&stats[i], &own[i]);
}

static bool measure_share(void *context, size_t task, unsigned worker, Error *error) {
  Measurement *measurement = context;
  Workers *workers = measurement->tensor->owner->workers;
  Workspace *space = &measurement->workspaces[worker];
  Box share;
  box_tile_numbered(&measurement->box, measurement->share_sizes, measurement->tensor->order, task,
                    &share);
  bool ok = sum_share(measurement, &share, space, error);
  // A share that has failed waits too, or the next could merge while the one before it does.
  Error interruption;
  if (task > 0 && !workers_await(workers, &measurement->is_merged[task - 1], &interruption)) {
    *error = interruption;
    return false;
  }
  if (ok) merge_share(measurement, &share, space->stats);
  workers_announce(workers, &measurement->is_merged[task]);
  return ok;
}

static bool measure_shares(Measurement *measurement, Error *error) {
  uint64_t n_shares = box_count_tiles(&measurement->box, measurement->share_sizes);
  measurement->is_merged = calloc(n_shares, sizeof *measurement->is_merged);
  if (!measurement->is_merged) return fail_memory(error);
  bool ok = workers_run(measurement->tensor->owner->workers, measurement->threads, n_shares,
                        measure_share, measurement, error);
  for (size_t i = 0; i < MAX_THREADS; i++) free(measurement->workspaces[i].memory);
  free(measurement->is_merged);
  return ok;
}

bool measure_along_axis(Tensor *tensor, int axis, ElementRange positions, Stats *stats,
                        Error *error) {
  if (!tensor_prepare(tensor, error)) return false;
  if (tensor->elements == 0) {
    memset(stats, 0, positions.count * sizeof *stats);
    return true;
  }
  Measurement measurement = {.tensor = tensor, .axis = axis, .stats = stats};
  box_of_shape(tensor->shape, &measurement.box);
  measurement.box.start[axis] = (int64_t)positions.first;
  measurement.box.size[axis] = (int64_t)positions.count;
  plan(&measurement, tensor);
  if (positions.first == 0) forecast_tensor(tensor);
  if (!measure_shares(&measurement, error)) return false;
  bool is_last = positions.first + positions.count == (uint64_t)tensor->shape.dims[axis];
  if (is_last) stage_release(tensor);
  return tensor_verify(tensor, VERIFY_READ, error);
}
