#include "ops/broadcast.h"

#include <stdlib.h>

#include "kernel/permute.h"
#include "ops/matrix.h"
#include "read/slabs.h"

enum { MOST_KEPT_BYTES = MIB };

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

// The part of the input that a box repeats.
static void find_source(const Tensor *tensor, const Box *box, Box *source) {
  Shape shape = input_of(tensor)->shape;
  int n_new = count_new_axes(tensor);
  source->rank = shape.rank;
  for (int axis = 0; axis < shape.rank; axis++) {
    bool repeats = shape.dims[axis] == 1;
    source->start[axis] = repeats ? 0 : box->start[n_new + axis];
    source->size[axis] = repeats ? 1 : box->size[n_new + axis];
  }
}

static void repeat(const Box *source, const Target *from, const Box *box, const Target *to) {
  int64_t strides[MAX_RANK] = {0};
  for (int axis = 0; axis < source->rank; axis++)
    if (source->size[axis] > 1) strides[box->rank - source->rank + axis] = from->strides[axis];
  copy_strided(box_shape(box), to->element_size, to->data, to->strides, from->data, strides);
}

static void lay_out(const Tensor *input, const Box *box, void *elements, Target *target) {
  target_init_packed(target, elements, input->dtype->size, box_shape(box), input->order);
}

static bool read_slab(const Tensor *tensor, const Box *slab, const Target *target, Error *error) {
  Box source;
  find_source(tensor, slab, &source);
  void *elements = allocate(box_elements(&source) * target->element_size, error);
  if (!elements) return false;
  Target packed;
  lay_out(input_of(tensor), &source, elements, &packed);
  bool ok = tensor_read_into(input_of(tensor), &source, &packed, error);
  if (ok) repeat(&source, &packed, slab, target);
  free(elements);
  return ok;
}

static bool fill_panel(const Panel *panel, void *out, Error *error) {
  Target packed;
  lay_out(input_of(panel->tensor), &panel->box, out, &packed);
  return tensor_read_into(input_of(panel->tensor), &panel->box, &packed, error);
}

static bool read_kept(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  const Tensor *input = input_of(tensor);
  Panel panel = {tensor, .bytes = input->elements * input->dtype->size, .fill = fill_panel};
  box_of_shape(input->shape, &panel.box);
  CacheEntry *entry = panel_hold(&panel, error);
  if (!entry) return false;
  Box source;
  find_source(tensor, box, &source);
  Target whole, part;
  lay_out(input, &panel.box, entry->value, &whole);
  target_of_part(&whole, &panel.box, &source, &part);
  repeat(&source, &part, box, target);
  panel_let_go(&panel, entry);
  return true;
}

// A small input, such as a bias, is read once and kept.
static bool is_kept(const Tensor *input) {
  return input->elements * input->dtype->size <= MOST_KEPT_BYTES;
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  if (is_kept(input_of(tensor))) return read_kept(tensor, box, target, error);
  return read_by_slabs(tensor, box, target, SLAB_BYTES / target->element_size, read_slab, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Tensor *input = input_of(tensor);
  int n_new = count_new_axes(tensor);
  for (int place = 0; place < input->shape.rank; place++)
    cost->order.axes[n_new + place] = (uint8_t)(n_new + axis_at(input->order, place));
  if (!is_kept(input)) cost->buffer_bytes = SLAB_BYTES;
}

Tensor *broadcast_to(Checkpoint *holder, Tensor *tensor, Shape shape, Error *error) {
  static const Operation repeating = {.read_box = read_box, .cost = estimate};
  if (shape_equal(tensor->shape, shape)) return tensor;
  if (!panels_prepare(holder, error)) return NULL;
  return add_derived(holder, tensor, tensor->dtype, shape, (Derivation){.operation = &repeating},
                     error);
}
