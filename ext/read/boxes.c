#include "read/boxes.h"

#include <assert.h>

#include "read/partition.h"
#include "read/stage.h"
#include "read/strided.h"

bool tensor_read_into(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  assert(box->rank == tensor->shape.rank && target->element_size == tensor->dtype->size);
  if (tensor->derivation)
    return tensor->derivation->operation->read_box(tensor, box, target, error);
  return stage_read_box(tensor, box, target, partition_read_box, error) ||
         blame_tensor(tensor, error);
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
