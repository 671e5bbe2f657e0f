#include "read/strided.h"

#include <stdlib.h>

#include "base/pages.h"
#include "kernel/permute.h"
#include "read/slabs.h"

enum { RUNS_AT_ONCE = 128 };

// The runs that hold a box. Each takes in the fastest axes, and any short gaps along them.
typedef struct {
  int64_t sizes[MAX_RANK]; // of the part of the box that one run holds
  uint64_t length, count;
  uint64_t pitch; // from one to the next, in a window
} Runs;

static void plan_runs(Shape shape, const int64_t *strides, const AxisOrder *order,
                      size_t element_size, Runs *runs) {
  runs->length = runs->count = 1;
  for (int place = shape.rank - 1; place >= 0; place--) {
    int axis = axis_at(order, place);
    uint64_t size = (uint64_t)shape.dims[axis], stride = (uint64_t)strides[axis];
    bool is_near = runs->count == 1 && stride <= runs->length + REQUEST_BYTES / element_size;
    runs->sizes[axis] = is_near ? shape.dims[axis] : 1;
    if (is_near)
      runs->length += (size - 1) * stride;
    else
      runs->count *= size;
  }
  // Runs that are a power of two apart would compete for the same places in the cache.
  bool would_collide = runs->length * element_size % (4 * (size_t)CACHE_LINE) == 0;
  runs->pitch = runs->length + (would_collide ? CACHE_LINE / element_size : 0);
}

uint64_t gather_waste(Shape shape, const int64_t *strides, size_t element_size) {
  AxisOrder order = order_of_strides(shape.rank, strides);
  Runs runs;
  plan_runs(shape, strides, &order, element_size, &runs);
  uint64_t effort = multiply_capped(runs.count, runs.length * element_size + REQUEST_BYTES);
  uint64_t least = shape_elements(shape) * element_size + REQUEST_BYTES;
  return effort > least ? effort - least : 0;
}

typedef struct {
  const RunSource *source;
  AxisOrder order;
  size_t element_size;
} Gather;

static void plan_gather(const Gather *gather, Shape shape, Runs *runs) {
  plan_runs(shape, gather->source->strides, &gather->order, gather->element_size, runs);
}

// Puts each run where `target` has its first element.
static bool read_runs(const Gather *gather, const Box *box, const Runs *runs, const Target *target,
                      Error *error) {
  const RunSource *source = gather->source;
  ElementRun batch[RUNS_AT_ONCE];
  size_t count = 0;
  Box part;
  box_first_tile(box, runs->sizes, &part);
  do {
    uint64_t first = 0, place = 0;
    for (int axis = 0; axis < box->rank; axis++) {
      first += (uint64_t)(part.start[axis] * source->strides[axis]);
      place += (uint64_t)((part.start[axis] - box->start[axis]) * target->strides[axis]);
    }
    // A view may have any strides, so its runs can overlap.
    bool goes_back = count > 0 && first < batch[count - 1].first + runs->length;
    if (count == RUNS_AT_ONCE || goes_back) {
      if (!source->read(source->context, batch, count, error)) return false;
      count = 0;
    }
    batch[count++] = (ElementRun){first, runs->length, target->data + place * gather->element_size};
  } while (box_next_tile(box, runs->sizes, &gather->order, &part));
  return source->read(source->context, batch, count, error);
}

// Whether a run has no gaps, and is laid out in the target as it is in the source.
static bool runs_fit_target(const Gather *gather, int rank, const Runs *runs,
                            const Target *target) {
  for (int axis = 0; axis < rank; axis++)
    if (runs->sizes[axis] > 1 && gather->source->strides[axis] != target->strides[axis])
      return false;
  return shape_elements((Shape){rank, runs->sizes}) == runs->length;
}

// Lays the runs out one after another, each as it is in the source.
static void lay_out_window(const Gather *gather, Shape shape, const Runs *runs, Target *window) {
  int64_t stride = (int64_t)runs->pitch;
  for (int place = shape.rank - 1; place >= 0; place--) {
    int axis = gather->order.axes[place];
    if (runs->sizes[axis] == shape.dims[axis]) {
      window->strides[axis] = gather->source->strides[axis];
    } else {
      window->strides[axis] = stride;
      stride *= shape.dims[axis];
    }
  }
}

// Picks slabs whose runs, gaps and all, stay in the cache.
static void choose_slab(const Gather *gather, Shape shape, const Target *target, int64_t *sizes) {
  size_t size = gather->element_size;
  AxisOrder target_order = order_of_strides(shape.rank, target->strides);
  TileWish wish = {&gather->order, &target_order, slab_run(size), SLAB_BYTES / size};
  if (gather->source->is_sequential) wish.run = 1;
  for (;; wish.elements /= 2) {
    Runs runs;
    choose_tile(shape, wish, sizes);
    plan_gather(gather, (Shape){shape.rank, sizes}, &runs);
    if (multiply_capped(runs.count, runs.length) <= SLAB_BYTES / size) return;
  }
}

static bool gather_slab(const void *context, const Box *slab, const Target *target, Buffer *space,
                        Error *error) {
  const Gather *gather = context;
  Runs runs;
  plan_gather(gather, box_shape(slab), &runs);
  Target window;
  window.element_size = gather->element_size;
  space->size = 0;
  window.data = buffer_extend(space, runs.count * runs.pitch * window.element_size);
  if (!buffer_ok(space, error)) return false;
  lay_out_window(gather, box_shape(slab), &runs, &window);
  if (!read_runs(gather, slab, &runs, &window, error)) return false;
  copy_strided(box_shape(slab), window.element_size, target->data, target->strides, window.data,
               window.strides);
  return true;
}

bool gather_box(const RunSource *source, const Box *box, const Target *target, Error *error) {
  Gather gather = {source, order_of_strides(box->rank, source->strides), target->element_size};
  Runs runs;
  plan_gather(&gather, box_shape(box), &runs);
  if (runs_fit_target(&gather, box->rank, &runs, target))
    return read_runs(&gather, box, &runs, target, error);

  int64_t sizes[MAX_RANK];
  choose_slab(&gather, box_shape(box), target, sizes);
  return read_each_slab(box, sizes, &gather.order, target, gather_slab, &gather, error);
}
