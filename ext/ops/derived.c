#include "ops/derived.h"

#include <stdlib.h>

Tensor *add_derived(Checkpoint *holder, Tensor *first, const Dtype *dtype, Shape shape,
                    Derivation derivation, size_t n_numbers, Error *error) {
  Arena *arena = &holder->arena;
  if (!derivation.inputs) {
    derivation.n_inputs = 1;
    derivation.origin = tensor_origin(first);
    if (!(derivation.inputs = arena_copy(arena, &first, sizeof(Tensor *), error))) return NULL;
  }
  if (n_numbers && !(derivation.numbers =
                         arena_copy(arena, derivation.numbers, n_numbers * sizeof(int64_t), error)))
    return NULL;
  Tensor *tensor = checkpoint_add_tensor(holder, first->name, dtype, shape, error);
  return tensor && (tensor->derivation = arena_copy(arena, &derivation, sizeof derivation, error))
             ? tensor
             : NULL;
}

bool check_movable(const Tensor *tensor, Error *error) {
  if (!tensor_has_values(tensor))
    return misuse(error, "the values of '%s' can't be decoded", shown(tensor->name).text);
  return tensor->dtype->kind != KIND_BLOCK ||
         misuse(error, "'%s' is stored in %s blocks; tensor_cast it to 'float32' first",
                shown(tensor->name).text, tensor->dtype->name);
}

bool check_alike(Tensor *const *inputs, size_t count, int free_axis, Error *error) {
  const Tensor *first = inputs[0];
  for (size_t i = 1; i < count; i++) {
    const Tensor *other = inputs[i];
    bool fits = dtype_equal(first->dtype, other->dtype) && first->shape.rank == other->shape.rank;
    for (int axis = 0; fits && axis < first->shape.rank; axis++)
      fits = axis == free_axis || first->shape.dims[axis] == other->shape.dims[axis];
    if (!fits)
      return misuse(
          error, "the dtypes or shapes don't fit: '%s' is %s %s, but input %zu, '%s', is %s %s",
          shown(first->name).text, first->dtype->name, shape_shown(first->shape).text, i + 1,
          shown(other->name).text, other->dtype->name, shape_shown(other->shape).text);
  }
  return true;
}

void *read_into_new(const Tensor *tensor, const Box *box, Error *error) {
  void *elements = allocate(box_elements(box) * tensor->dtype->size, error);
  if (!elements || tensor_read_box(tensor, box, elements, error)) return elements;
  free(elements);
  return NULL;
}

enum { NEAR_ELEMENTS = 512, WINDOW_ELEMENTS = 16384 };

typedef struct {
  const Tensor *tensor;
  RangeReader *read;
  char *out, *window;
  uint64_t window_first, window_end, previous_end, end;
} Ranges;

// Short runs that lie close together are read as one.
static bool read_run(void *context, uint64_t first, uint64_t count, Error *error) {
  Ranges *ranges = context;
  size_t size = ranges->tensor->dtype->size;
  char *out = ranges->out;
  bool is_near = ranges->previous_end && first + count - ranges->previous_end <= NEAR_ELEMENTS;
  ranges->out += count * size;
  ranges->previous_end = first + count;
  if (first + count > ranges->window_end) {
    if (!is_near) return ranges->read(input_of(ranges->tensor), first, count, out, error);
    ranges->window_first = first;
    ranges->window_end = min_u64(first + WINDOW_ELEMENTS, ranges->end);
    if ((!ranges->window && !(ranges->window = allocate(WINDOW_ELEMENTS * size, error))) ||
        !ranges->read(input_of(ranges->tensor), first, ranges->window_end - first, ranges->window,
                      error))
      return false;
  }
  memcpy(out, ranges->window + (first - ranges->window_first) * size, count * size);
  return true;
}

bool read_by_ranges(const Tensor *tensor, const Box *box, RangeReader *read, void *out,
                    Error *error) {
  Ranges ranges = {.tensor = tensor, .read = read, .out = out};
  for (int axis = 0; axis < box->rank; axis++)
    ranges.end = ranges.end * (uint64_t)tensor->shape.dims[axis] +
                 (uint64_t)(box->start[axis] + box->size[axis] - 1);
  ranges.end++;
  bool ok = box_each_run(box, tensor->shape, read_run, &ranges, error);
  free(ranges.window);
  return ok;
}
