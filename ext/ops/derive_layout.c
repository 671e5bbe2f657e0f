// The operations that move elements without looking at them.
#include <stdlib.h>

#include "ops/derived.h"
#include "read/strided.h"

static bool resolve_axis(const Tensor *tensor, int64_t *axis, Error *error) {
  int rank = tensor->shape.rank;
  if (*axis < -rank || *axis >= rank)
    return misuse(error, "'%s' of shape %s has no axis %" PRId64, shown(tensor->name).text,
                  shape_shown(tensor->shape).text, *axis);
  if (*axis < 0) *axis += rank;
  return true;
}

static bool read_transposed(const Tensor *tensor, const Box *box, void *out, Error *error) {
  const int64_t *axes = tensor->derivation->numbers;
  Box source = {.rank = box->rank};
  for (int i = 0; i < box->rank; i++) {
    source.start[axes[i]] = box->start[i];
    source.size[axes[i]] = box->size[i];
  }
  void *elements = read_into_new(input_of(tensor), &source, error);
  bool ok = elements;
  if (ok) copy_permuted(box_shape(box), axes, tensor->dtype->size, out, elements);
  free(elements);
  return ok;
}

Tensor *derive_transpose(Checkpoint *holder, Tensor *input, const Numbers *axes, Error *error) {
  int rank = input->shape.rank;
  int64_t order[MAX_RANK], dims[MAX_RANK];
  uint64_t used = 0;
  bool is_unchanged = true;
  for (int i = 0; i < rank && (!axes || axes->count == rank); i++) {
    order[i] = axes ? axes->items[i] : rank - 1 - i;
    if (!resolve_axis(input, &order[i], error)) return NULL;
    used |= (uint64_t)1 << order[i];
    dims[i] = input->shape.dims[order[i]];
    is_unchanged &= order[i] == i;
  }
  if (axes && (axes->count != rank || __builtin_popcountll(used) != rank))
    return misuse(error, "the axes %s must name each of the %d axes of '%s' once",
                  shape_shown(numbers_shape(axes)).text, rank, shown(input->name).text),
           NULL;
  if (is_unchanged) return input;
  Derivation derivation = {read_transposed, .numbers = order, .scatters = true};
  return check_movable(input, error) ? add_derived(holder, input, input->dtype, (Shape){rank, dims},
                                                   derivation, (size_t)rank, error)
                                     : NULL;
}

static bool read_reshaped(const Tensor *tensor, const Box *box, void *out, Error *error) {
  return read_by_ranges(tensor, box, tensor_read, out, error);
}

Tensor *derive_reshape(Checkpoint *holder, Tensor *input, const Numbers *dims, Error *error) {
  Numbers shape = *dims;
  int64_t *open = NULL;
  uint64_t known = 1;
  for (int64_t *dim = shape.items; dim < shape.items + shape.count; dim++) {
    if (*dim == -1 && !open)
      open = dim;
    else
      known = *dim < 0 || known == UINT64_MAX ? UINT64_MAX : multiply_capped(known, (uint64_t)*dim);
  }
  if (open && known) known *= (uint64_t)(*open = (int64_t)(input->elements / known));
  if (known != input->elements || (open && *open < 0))
    return misuse(error, "'%s' of shape %s can't take the shape %s", shown(input->name).text,
                  shape_shown(input->shape).text, shape_shown(numbers_shape(dims)).text),
           NULL;
  return check_movable(input, error)
             ? add_derived(holder, input, input->dtype, numbers_shape(&shape),
                           (Derivation){.read_box = read_reshaped}, 0, error)
             : NULL;
}

// A slice's numbers are, for each axis of its input, a start and whether the axis is kept.
static bool read_slice(const Tensor *tensor, const Box *box, void *out, Error *error) {
  const int64_t *cut = tensor->derivation->numbers;
  Box source = {.rank = input_of(tensor)->shape.rank};
  for (int axis = 0, own = 0; axis < source.rank; axis++, cut += 2) {
    source.start[axis] = cut[0] + (cut[1] ? box->start[own] : 0);
    source.size[axis] = cut[1] ? box->size[own++] : 1;
  }
  return tensor_read_box(input_of(tensor), &source, out, error);
}

static Text take_until_comma(Text *spec) {
  const char *comma = memchr(spec->data, ',', spec->size);
  Text part = text_head(*spec, comma ? (size_t)(comma - spec->data) : spec->size);
  *spec = text_from(*spec, part.size + (comma != NULL));
  return text_trim(part);
}

// Unlike NumPy, a range that runs past the end is an error, not a shorter range.
static bool cut_axis(Text part, int64_t size, int64_t *cut, Numbers *dims, Error *error) {
  int64_t start = 0, stop = size;
  Text rest = part;
  bool has_start = take_integer(&rest, &start);
  rest = text_trim(rest);
  bool is_range = text_take(&rest, ":");
  rest = text_trim(rest);
  if (is_range) take_integer(&rest, &stop);
  if (rest.size || (!has_start && !is_range))
    return misuse(error, "'%s' is neither an index nor a range such as 0:100, with no step",
                  shown(part).text);
  start += start < 0 ? size : 0;
  stop += stop < 0 ? size : 0;
  if (start < 0 || stop > size || start > stop - !is_range)
    return misuse(error, "'%s' is outside an axis of size %" PRId64, shown(part).text, size);
  cut[0] = start;
  cut[1] = is_range;
  if (is_range) dims->items[dims->count++] = stop - start;
  return true;
}

Tensor *derive_slice(Checkpoint *holder, Tensor *input, Text spec, Error *error) {
  Text parts[MAX_RANK + 2];
  int n_parts = 0, rank = input->shape.rank, ellipsis = -1;
  spec = text_trim(spec);
  if (text_starts(spec, "[") && text_drop(&spec, "]")) spec = text_trim(text_from(spec, 1));
  for (; spec.size && n_parts <= rank; n_parts++) {
    parts[n_parts] = take_until_comma(&spec);
    if (ellipsis < 0 && text_is(parts[n_parts], "...")) ellipsis = n_parts--;
  }
  if (n_parts > rank)
    return misuse(error, "the slice has more axes than '%s' of shape %s", shown(input->name).text,
                  shape_shown(input->shape).text),
           NULL;
  if (ellipsis < 0) ellipsis = n_parts;
  int64_t cuts[MAX_RANK][2];
  Numbers dims = {0};
  for (int axis = 0, skipped = rank - n_parts; axis < rank; axis++) {
    Text part = axis < ellipsis             ? parts[axis]
                : axis < ellipsis + skipped ? TEXT(":")
                                            : parts[axis - skipped];
    if (!cut_axis(part, input->shape.dims[axis], cuts[axis], &dims, error))
      return fail_within(error, "'%s' of shape %s", shown(input->name).text,
                         shape_shown(input->shape).text),
             NULL;
  }
  if (shape_equal(numbers_shape(&dims), input->shape)) return input;
  Derivation derivation = {read_slice, .numbers = cuts[0]};
  return check_movable(input, error)
             ? add_derived(holder, input, input->dtype, numbers_shape(&dims), derivation,
                           2 * (size_t)rank, error)
             : NULL;
}

static bool read_input(void *input, const Box *box, void *out, Error *error) {
  return tensor_read_box(input, box, out, error);
}

// A concatenation's numbers are its axis, and then where each input starts along it.
static bool read_joined(const Tensor *tensor, const Box *box, void *out, Error *error) {
  const Derivation *derivation = tensor->derivation;
  const int64_t axis = derivation->numbers[0], *starts = derivation->numbers + 1;
  size_t first = 0;
  for (size_t end = derivation->n_inputs; end - first > 1;) {
    size_t middle = (first + end) / 2;
    *(starts[middle] <= box->start[axis] ? &first : &end) = middle;
  }
  int64_t start[MAX_RANK] = {0};
  for (size_t i = first; i < derivation->n_inputs && starts[i] < box->start[axis] + box->size[axis];
       i++) {
    start[axis] = starts[i];
    if (!read_part(box, start, derivation->inputs[i]->shape.dims, tensor->dtype->size, out,
                   read_input, derivation->inputs[i], error))
      return false;
  }
  return true;
}

Tensor *derive_concat(Checkpoint *holder, Tensor **inputs, size_t count, int64_t axis,
                      Error *error) {
  Tensor *first = inputs[0];
  int64_t *numbers = NEW(&holder->arena, int64_t, count + 1, error), dims[MAX_RANK];
  if (!numbers || !resolve_axis(first, &axis, error) ||
      !check_alike(inputs, count, (int)axis, error))
    return NULL;
  memcpy(dims, first->shape.dims, (size_t)first->shape.rank * sizeof *dims);
  numbers[0] = axis;
  dims[axis] = 0;
  for (size_t i = 0; i < count; i++) {
    if (!check_movable(inputs[i], error)) return NULL;
    numbers[i + 1] = dims[axis];
    dims[axis] = (int64_t)min_u64(
        add_capped((uint64_t)dims[axis], (uint64_t)inputs[i]->shape.dims[axis]), INT64_MAX);
  }
  Derivation derivation = {read_joined, inputs, count, numbers,
                           .scratch_bytes = axis ? first->dtype->size : 0};
  return add_derived(holder, first, first->dtype, (Shape){first->shape.rank, dims}, derivation, 0,
                     error);
}
