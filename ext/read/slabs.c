#include "read/slabs.h"

#include <stdlib.h>

#include "kernel/permute.h"

enum { THIN_PART_BYTES = 64, WORTHWHILE_READ_BYTES = 32 * KIB };

bool read_each_slab(const Box *box, const int64_t *sizes, const AxisOrder *order,
                    const Target *target, SlabReader *read, const void *context, Error *error) {
  Buffer space = {0};
  Box slab;
  box_first_tile(box, sizes, &slab);
  bool ok;
  do {
    Target place;
    target_of_part(target, box, &slab, &place);
    ok = read(context, &slab, &place, &space, error);
  } while (ok && box_next_tile(box, sizes, order, &slab));
  buffer_free(&space);
  return ok;
}

typedef struct {
  const Tensor *tensor;
  BoxReader *read;
} TensorReader;

static bool read_slab(const void *context, const Box *slab, const Target *target, Buffer *space,
                      Error *error) {
  const TensorReader *reader = context;
  const Tensor *tensor = reader->tensor;
  Shape shape = box_shape(slab);
  if (target_is_packed(target, shape, tensor->order))
    return reader->read(tensor, slab, target, error);
  space->size = 0;
  void *elements = buffer_extend(space, box_elements(slab) * target->element_size);
  if (!buffer_ok(space, error)) return false;
  Target packed;
  target_init_packed(&packed, elements, target->element_size, shape, tensor->order);
  if (!reader->read(tensor, slab, &packed, error)) return false;
  copy_strided(shape, target->element_size, target->data, target->strides, elements,
               packed.strides);
  return true;
}

bool read_by_slabs(const Tensor *tensor, const Box *box, const Target *target, uint64_t most,
                   BoxReader *read, Error *error) {
  AxisOrder target_order = order_of_strides(box->rank, target->strides);
  TileWish wish = {tensor->order, &target_order, slab_run(target->element_size), most};
  if (tensor->is_sequential) wish.run = 1;
  int64_t sizes[MAX_RANK];
  choose_tile(box_shape(box), wish, sizes);
  TensorReader reader = {tensor, read};
  return read_each_slab(box, sizes, tensor->order, target, read_slab, &reader, error);
}

void cost_of_joining(const Tensor *tensor, int axis, uint64_t count, Cost *cost) {
  Shape shape = tensor->shape;
  uint64_t n_rows = shape_elements((Shape){axis, shape.dims});
  if (n_rows <= 1) return;
  size_t size = tensor->dtype->size;
  cost->chunk = max_u64(cost->chunk, count * WORTHWHILE_READ_BYTES / size);
  if (tensor->elements / n_rows / count >= THIN_PART_BYTES / size) return;

  // Each part is best read by itself, so the joined axis becomes the slowest.
  int place = 0;
  while (cost->order.axes[place] != axis) place++;
  memmove(cost->order.axes + 1, cost->order.axes, (size_t)place);
  cost->order.axes[0] = (uint8_t)axis;
  cost->buffer_bytes += 2 * SLAB_BYTES;
}

bool read_joined(const Tensor *tensor, const Box *box, const Target *target, BoxReader *read,
                 Error *error) {
  if (!tensor->order) return read(tensor, box, target, error);
  return read_by_slabs(tensor, box, target, 2 * SLAB_BYTES / target->element_size, read, error);
}
