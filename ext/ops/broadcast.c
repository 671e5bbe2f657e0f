#include "ops/broadcast.h"

#include <stdlib.h>

#include "kernel/permute.h"
#include "read/slabs.h"

// Axes are counted from the last, and a shape has as many leading ones of size 1 as it takes.
static int64_t size_from_last(Shape shape, int place) {
  return place < shape.rank ? shape.dims[shape.rank - 1 - place] : 1;
}

bool broadcast_shapes(Shape a, Shape b, Numbers *dims) {
  dims->count = a.rank > b.rank ? a.rank : b.rank;
  for (int place = 0; place < dims->count; place++) {
    int64_t size = size_from_last(a, place), other = size_from_last(b, place);
    if (size != other && size != 1 && other != 1) return false;
    dims->items[dims->count - 1 - place] = size == 1 ? other : size;
  }
  return true;
}

static int count_new_axes(const Tensor *tensor) {
  return tensor->shape.rank - input_of(tensor)->shape.rank;
}

static bool read_slab(const Tensor *tensor, const Box *slab, const Target *target, Error *error) {
  const Tensor *input = input_of(tensor);
  int n_new = count_new_axes(tensor);
  Box source = {.rank = input->shape.rank};
  for (int axis = 0; axis < source.rank; axis++) {
    bool repeats = input->shape.dims[axis] == 1;
    source.start[axis] = repeats ? 0 : slab->start[n_new + axis];
    source.size[axis] = repeats ? 1 : slab->size[n_new + axis];
  }
  void *elements = allocate(box_elements(&source) * target->element_size, error);
  if (!elements) return false;
  Target packed;
  target_init_packed(&packed, elements, target->element_size, box_shape(&source), input->order);
  bool ok = tensor_read_into(input, &source, &packed, error);
  int64_t strides[MAX_RANK] = {0};
  for (int axis = 0; axis < source.rank; axis++)
    if (source.size[axis] > 1) strides[n_new + axis] = packed.strides[axis];
  if (ok)
    copy_strided(box_shape(slab), target->element_size, target->data, target->strides, elements,
                 strides);
  free(elements);
  return ok;
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  return read_by_slabs(tensor, box, target, SLAB_BYTES / target->element_size, read_slab, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Tensor *input = input_of(tensor);
  int n_new = count_new_axes(tensor);
  for (int place = 0; place < input->shape.rank; place++)
    cost->order.axes[n_new + place] = (uint8_t)(n_new + axis_at(input->order, place));
  cost->buffer_bytes = SLAB_BYTES;
}

Tensor *broadcast_to(Checkpoint *holder, Tensor *tensor, Shape shape, Error *error) {
  static const Operation repeating = {.read_box = read_box, .cost = estimate};
  if (shape_equal(tensor->shape, shape)) return tensor;
  return add_derived(holder, tensor, tensor->dtype, shape, (Derivation){.operation = &repeating},
                     error);
}
