// tensor_take(ref, json_indices, axis). An index may repeat, and a negative one counts from the
// end.
#include <stdlib.h>

#include "kernel/pick.h"
#include "ops/derived.h"
#include "read/slabs.h"
#include "read/strided.h"

enum { WINDOW_BYTES = SLAB_BYTES };

typedef struct {
  int axis;
  int64_t *indices; // none is negative
  bool is_nested;   // its input is computed from another tensor_take
} Taking;

// The indices that one slab takes. An item is what the slab has at an index, on the faster axes.
typedef struct {
  int axis;
  const int64_t *indices;
  size_t count, n_runs; // a run is of consecutive indices
  int64_t low, high;
  size_t item_elements;
} Wanted;

static Wanted wanted_by(const Tensor *tensor, const Box *slab) {
  const Taking *taking = tensor->derivation->state;
  int axis = taking->axis;
  const int64_t *indices = taking->indices + slab->start[axis];
  int64_t strides[MAX_RANK];
  packed_strides(box_shape(slab), tensor->order, strides);
  Wanted wanted = {axis,       indices,    (size_t)slab->size[axis], 1,
                   indices[0], indices[0], (size_t)strides[axis]};
  for (size_t i = 1; i < wanted.count; i++) {
    wanted.low = min_i64(wanted.low, indices[i]);
    wanted.high = max_i64(wanted.high, indices[i]);
    wanted.n_runs += indices[i] != indices[i - 1] + 1;
  }
  return wanted;
}

static bool read_runs(const Tensor *tensor, const Box *slab, Wanted wanted, const Target *target,
                      Error *error) {
  Box source = *slab;
  Target place = *target;
  size_t stride = (size_t)target->strides[wanted.axis] * target->element_size;
  for (size_t first = 0, end; first < wanted.count; first = end) {
    end = first + 1;
    while (end < wanted.count && wanted.indices[end] == wanted.indices[end - 1] + 1) end++;
    source.start[wanted.axis] = wanted.indices[first];
    source.size[wanted.axis] = (int64_t)(end - first);
    place.data = target->data + first * stride;
    if (!tensor_read_into(input_of(tensor), &source, &place, error)) return false;
  }
  return true;
}

static bool pick_from_window(const Tensor *tensor, const Box *window, Wanted wanted, void *space,
                             char *out, Error *error) {
  size_t size = tensor->dtype->size, width = (size_t)window->size[wanted.axis];
  Target packed;
  target_init_packed(&packed, space, size, box_shape(window), tensor->order);
  if (!tensor_read_into(input_of(tensor), window, &packed, error)) return false;
  Picking picking = {.indices = wanted.indices,
                     .n_indices = wanted.count,
                     .first = window->start[wanted.axis],
                     .width = width,
                     .n_rows = box_elements(window) / width / wanted.item_elements,
                     .item_size = wanted.item_elements * size};
  pick_items(&picking, space, out);
  return true;
}

// Reads everything from the lowest index to the highest, a window at a time.
static bool read_span(const Tensor *tensor, const Box *slab, Wanted wanted, const Target *target,
                      Error *error) {
  Box span = *slab, window;
  span.start[wanted.axis] = wanted.low;
  span.size[wanted.axis] = wanted.high - wanted.low + 1;
  TileWish wish = {tensor->order, tensor->order, 1, WINDOW_BYTES / target->element_size};
  int64_t sizes[MAX_RANK];
  choose_tile(box_shape(&span), wish, sizes);
  void *space = allocate(shape_elements((Shape){span.rank, sizes}) * target->element_size, error);
  if (!space) return false;
  box_first_tile(&span, sizes, &window);
  bool ok;
  do {
    Box rows = window;
    rows.start[wanted.axis] = slab->start[wanted.axis];
    Target place;
    target_of_part(target, slab, &rows, &place);
    ok = pick_from_window(tensor, &window, wanted, space, place.data, error);
  } while (ok && box_next_tile(&span, sizes, tensor->order, &window));
  free(space);
  return ok;
}

static bool read_slab(const Tensor *tensor, const Box *slab, const Target *target, Error *error) {
  Wanted wanted = wanted_by(tensor, slab);
  uint64_t item_bytes = wanted.item_elements * target->element_size;
  uint64_t span_bytes = multiply_capped((uint64_t)(wanted.high - wanted.low) + 1, item_bytes);
  uint64_t runs_bytes = wanted.count * item_bytes + wanted.n_runs * REQUEST_BYTES;
  bool are_runs_long = wanted.n_runs == 1 || item_bytes >= REQUEST_BYTES;
  // A span of several windows is read again for each slab. Nested, those repeats would multiply.
  const Taking *taking = tensor->derivation->state;
  bool would_multiply = taking->is_nested && span_bytes > WINDOW_BYTES;
  if (are_runs_long || would_multiply || runs_bytes < span_bytes)
    return read_runs(tensor, slab, wanted, target, error);
  return read_span(tensor, slab, wanted, target, error);
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  return read_by_slabs(tensor, box, target, SLAB_BYTES / target->element_size, read_slab, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  inherit_order(tensor, cost);
  cost->buffer_bytes = SLAB_BYTES + WINDOW_BYTES;
}

static bool comes_from_take(const Tensor *tensor) {
  const Derivation *derivation = tensor->derivation;
  if (!derivation) return false;
  for (size_t i = 0; i < derivation->n_inputs; i++)
    if (comes_from_take(derivation->inputs[i])) return true;
  return derivation->operation == &take_operation;
}

static bool refuse_indices(Error *error) {
  return misuse(error, "the indices of tensor_take must be a JSON array of whole numbers");
}

static bool resolve_indices(const Tensor *input, const Json *given, Taking *taking, Error *error) {
  int64_t size = input->shape.dims[taking->axis], *next = taking->indices;
  for (const Json *index = json_first(given); index; index = index->next) {
    if (index->kind != JSON_INTEGER) return refuse_indices(error);
    if (index->integer < -size || index->integer >= size)
      return misuse(error, "the index %" PRId64 " is outside axis %d of '%s' of shape %s",
                    index->integer, taking->axis, shown(input->name).text,
                    shape_shown(input->shape).text);
    *next++ = index->integer < 0 ? index->integer + size : index->integer;
  }
  return true;
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  const Json *given = operands[1].json;
  if (given->kind != JSON_ARRAY) {
    refuse_indices(error);
    return NULL;
  }
  Tensor *input = real_elements_of(holder, operands[0].tensor, error);
  if (!input) return NULL;
  Taking *taking = NEW(&holder->arena, Taking, 1, error);
  if (!taking || !resolve_axis(input, operands[2].axis, &taking->axis, error)) return NULL;
  taking->is_nested = comes_from_take(input);
  taking->indices = NEW(&holder->arena, int64_t, given->count, error);
  if (!taking->indices || !resolve_indices(input, given, taking, error)) return NULL;
  int64_t dims[MAX_RANK];
  memcpy(dims, input->shape.dims, (size_t)input->shape.rank * sizeof *dims);
  dims[taking->axis] = given->count;
  Derivation derivation = {&take_operation, .state = taking};
  return add_derived(holder, input, input->dtype, (Shape){input->shape.rank, dims}, derivation,
                     error);
}

const Operation take_operation = {
    .name = "take",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_JSON}, {.kind = PARAMETER_AXIS}},
    .build = build,
    .read_box = read_box,
    .cost = estimate,
};
