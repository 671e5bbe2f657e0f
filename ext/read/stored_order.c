#include "read/stored_order.h"

#include "read/boxes.h"
#include "read/read.h"

// NULL unless it is a view of one stored piece.
static const int64_t *strides_of(const Tensor *tensor) {
  return tensor->n_pieces == 1 && tensor->elements ? tensor->pieces->encoding.strides : NULL;
}

// Sorts the axes by falling stride, and drops those of size 1, whose strides mean nothing. Returns
// how many are left.
static int sort_axes(const Tensor *view, int64_t *dims, int64_t *strides) {
  int rank = 0;
  for (int axis = 0; axis < view->shape.rank; axis++) {
    if (view->shape.dims[axis] == 1) continue;
    int64_t stride = strides_of(view)[axis];
    int place = rank++;
    for (; place > 0 && strides[place - 1] < stride; place--) {
      dims[place] = dims[place - 1];
      strides[place] = strides[place - 1];
    }
    dims[place] = view->shape.dims[axis];
    strides[place] = stride;
  }
  return rank;
}

static bool is_row_major(Shape shape, const int64_t *strides) {
  int64_t dense[MAX_RANK];
  shape_strides(shape, dense);
  return memcmp(dense, strides, (size_t)shape.rank * sizeof *dense) == 0;
}

static Tensor *sorted_view(const Tensor *view, Arena *arena, Error *error) {
  size_t most_axes = (size_t)view->shape.rank;
  int64_t *dims = NEW(arena, int64_t, most_axes, error);
  int64_t *strides = NEW(arena, int64_t, most_axes, error);
  Piece *piece = arena_copy(arena, view->pieces, sizeof *piece, error);
  Tensor *sorted = NEW(arena, Tensor, 1, error);
  if (!dims || !strides || !piece || !sorted) return NULL;
  Shape shape = {sort_axes(view, dims, strides), dims};
  piece->region.dims = dims;
  piece->encoding.strides = is_row_major(shape, strides) ? NULL : strides;
  *sorted = (Tensor){.name = view->name,
                     .dtype = view->dtype,
                     .shape = shape,
                     .elements = view->elements,
                     .bytes = view->bytes,
                     .owner = view->owner,
                     .pieces = piece,
                     .n_pieces = 1};
  return tensor_prepare(sorted, error) ? sorted : NULL;
}

static bool are_views_alike(Tensor *const *tensors, size_t count) {
  size_t size = (size_t)tensors[0]->shape.rank * sizeof(int64_t);
  for (size_t i = 0; i < count; i++) {
    const int64_t *strides = strides_of(tensors[i]);
    if (!strides || memcmp(strides, strides_of(tensors[0]), size) != 0) return false;
  }
  return true;
}

bool tensor_has_one_order(const Tensor *tensor) {
  const Derivation *derivation = tensor->derivation;
  if (!tensor->order) return false;
  if (!derivation) return tensor->n_pieces == 1;
  for (size_t i = 0; i < derivation->n_inputs; i++) {
    const Tensor *input = derivation->inputs[i];
    bool is_plain = !input->is_reordered && input->chunk == 0;
    if (derivation->only_reorders) return is_plain || tensor_has_one_order(input);
    bool is_elementwise = derivation->operation->read_range;
    if (!is_elementwise || !tensor_has_one_order(input)) return false;
    if (memcmp(input->order, tensor->order, (size_t)tensor->shape.rank) != 0) return false;
  }
  return true;
}

// The axes of a turned tensor are those of its input, in the input's own order.
static bool read_turned(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  const Tensor *input = tensor->derivation->inputs[0];
  return tensor_read_transposed(input, input->order->axes, box, target, error);
}

static void estimate_turned(const Tensor *tensor, Cost *cost) {
  (void)tensor;
  cost->chunk = 0;
}

static Tensor *turned_tensor(Tensor *input, Arena *arena, Error *error) {
  static const Operation turning = {.read_box = read_turned, .cost = estimate_turned};
  int64_t *dims = NEW(arena, int64_t, (size_t)input->shape.rank, error);
  Tensor **inputs = arena_copy(arena, &input, sizeof(Tensor *), error);
  Derivation *derivation = NEW(arena, Derivation, 1, error);
  Tensor *turned = NEW(arena, Tensor, 1, error);
  if (!dims || !inputs || !derivation || !turned) return NULL;
  for (int place = 0; place < input->shape.rank; place++)
    dims[place] = input->shape.dims[input->order->axes[place]];
  *derivation = (Derivation){&turning, inputs, .n_inputs = 1};
  *turned = (Tensor){.name = input->name,
                     .dtype = input->dtype,
                     .shape = {input->shape.rank, dims},
                     .elements = input->elements,
                     .bytes = input->bytes,
                     .owner = input->owner,
                     .derivation = derivation};
  return tensor_prepare(turned, error) ? turned : NULL;
}

bool use_stored_order(Tensor **tensors, size_t count, Arena *arena, Error *error) {
  while (count == 1 && tensors[0]->derivation && tensors[0]->derivation->only_reorders)
    tensors[0] = tensors[0]->derivation->inputs[0];
  if (count == 1 && tensors[0]->derivation && tensor_has_one_order(tensors[0])) {
    tensors[0] = turned_tensor(tensors[0], arena, error);
    return tensors[0];
  }
  if (!are_views_alike(tensors, count)) return true;
  for (size_t i = 0; i < count; i++) {
    tensors[i] = sorted_view(tensors[i], arena, error);
    if (!tensors[i]) return false;
  }
  return true;
}

static bool have_same_regions(const Tensor *a, const Tensor *b) {
  if (a->n_pieces != b->n_pieces) return false;
  size_t size = (size_t)a->shape.rank * sizeof(int64_t);
  for (size_t i = 0; i < a->n_pieces; i++) {
    const Region *first = &a->pieces[i].region, *second = &b->pieces[i].region;
    if (memcmp(first->start, second->start, size) != 0) return false;
    if (memcmp(first->dims, second->dims, size) != 0) return false;
  }
  return true;
}

bool are_grids_alike(Tensor *const *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!tensors[i]->is_grid || tensors[i]->n_pieces < 2) return false;
  return count == 1 || have_same_regions(tensors[0], tensors[1]);
}

StoredPlace stored_place_of(const Tensor *tensor) {
  const Piece *piece = tensor->pieces;
  if (tensor->n_pieces == 0 || !piece->extent) return (StoredPlace){.file = ""};
  uint64_t offset = add_capped(piece->extent->offset, piece->offset);
  return (StoredPlace){file_label(piece->extent->file), offset};
}

int stored_places_compare(StoredPlace a, StoredPlace b) {
  int order = a.file == b.file ? 0 : text_compare_natural(text_of(a.file), text_of(b.file));
  if (order) return order;
  return (a.offset > b.offset) - (a.offset < b.offset);
}
