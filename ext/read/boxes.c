#include "read/boxes.h"

#include <assert.h>

#include "read/partition.h"
#include "read/stage.h"
#include "read/strided.h"

enum { ALL_SLABS_BYTES = 6 * MIB }; // of the threads that fill one chunk

bool tensor_read_into(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  assert(box->rank == tensor->shape.rank && target->element_size == tensor->dtype->size);
  if (tensor->derivation)
    return tensor->derivation->operation->read_box(tensor, box, target, error);
  return stage_read_box(tensor, box, target, partition_read_box, error) ||
         blame_tensor(tensor, error);
}

// Nothing is moved here: the tensor puts its elements straight into the transposed places.
bool tensor_read_transposed(const Tensor *tensor, const uint8_t *axes, const Box *box,
                            const Target *target, Error *error) {
  Box source = {.rank = box->rank};
  Target turned = {.data = target->data, .element_size = target->element_size};
  for (int axis = 0; axis < box->rank; axis++) {
    source.start[axes[axis]] = box->start[axis];
    source.size[axes[axis]] = box->size[axis];
    turned.strides[axes[axis]] = target->strides[axis];
  }
  return tensor_read_into(tensor, &source, &turned, error);
}

typedef struct {
  const Tensor *tensor;
  const Box *box;
  const Target *target;
  int64_t sizes[MAX_RANK]; // of one task's tile
} SharedBox;

static bool read_share(void *context, size_t task, unsigned worker, Error *error) {
  (void)worker;
  const SharedBox *shared = context;
  Box tile;
  box_tile_numbered(shared->box, shared->sizes, shared->tensor->order, task, &tile);
  Target place;
  target_of_part(shared->target, shared->box, &tile, &place);
  return tensor_read_into(shared->tensor, &tile, &place, error);
}

static unsigned threads_in_chunk(const Tensor *tensor) {
  uint64_t threads = ALL_SLABS_BYTES / (tensor->buffer_bytes + SLAB_BYTES);
  return (unsigned)max_u64(threads, 2);
}

// Threads share the box by the tensor's own order, so that each one's reads are as long as any.
static bool read_shared(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  size_t size = target->element_size;
  SharedBox shared = {tensor, box, target, {0}};
  TileWish wish = {tensor->order, NULL, slab_run(size), LONG_RANGE_BYTES / size};
  choose_tile(box_shape(box), wish, shared.sizes);
  return workers_run(tensor->owner->workers, threads_in_chunk(tensor),
                     box_count_tiles(box, shared.sizes), read_share, &shared, error);
}

bool tensor_read_box(const Tensor *tensor, const Box *box, void *out, Error *error) {
  Target target;
  target_init_packed(&target, out, tensor->dtype->size, box_shape(box), NULL);
  bool is_large = box_elements(box) * target.element_size > LONG_RANGE_BYTES;
  if (is_large && tensor->order && !tensor->is_sequential)
    return read_shared(tensor, box, &target, error);
  return tensor_read_into(tensor, box, &target, error);
}

static bool read_ranges(const void *context, const ElementRun *runs, size_t count, Error *error) {
  const Tensor *tensor = context;
  const Operation *operation = tensor->derivation->operation;
  for (size_t i = 0; i < count; i++)
    if (!operation->read_range(tensor, runs[i].first, runs[i].count, runs[i].out, error))
      return false;
  return true;
}

static bool gather_ranges(const Tensor *tensor, const Box *box, const Target *target,
                          Error *error) {
  int64_t strides[MAX_RANK];
  shape_strides(tensor->shape, strides);
  RunSource source = {read_ranges, tensor, strides, tensor->is_sequential};
  return gather_box(&source, box, target, error);
}

// Short ranges of a reordered input are costly, so it is asked for long ones, whatever the target.
static bool gather_long_ranges(const Tensor *tensor, const Box *box, const Target *target,
                               Error *error) {
  bool is_range = box_is_range(box, tensor->shape);
  if (!tensor->is_reordered || !is_range || target_is_packed(target, box_shape(box), NULL))
    return gather_ranges(tensor, box, target, error);
  return read_by_slabs(tensor, box, target, LONG_RANGE_BYTES / target->element_size, gather_ranges,
                       error);
}

bool read_box_by_ranges(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  return stage_read_box(tensor, box, target, gather_long_ranges, error);
}
