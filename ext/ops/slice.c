// tensor_slice(ref, spec). The spec is as in NumPy, without steps: "0:100, :", "-1", "..., :64".
#include "ops/slice.h"

// The derivation's state is a Cut for each axis of the input.
static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  const Cut *cuts = tensor->derivation->state;
  Box source = {.rank = input_of(tensor)->shape.rank};
  Target widened = {.data = target->data, .element_size = target->element_size};
  for (int axis = 0; axis < source.rank; axis++) {
    int own_axis = cuts[axis].own_axis;
    source.start[axis] = cuts[axis].start;
    source.size[axis] = 1;
    if (own_axis == NO_AXIS) continue;
    source.start[axis] += box->start[own_axis];
    source.size[axis] = box->size[own_axis];
    widened.strides[axis] = target->strides[own_axis];
  }
  return tensor_read_into(input_of(tensor), &source, &widened, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Cut *cuts = tensor->derivation->state;
  const Tensor *input = input_of(tensor);
  int n_kept = 0;
  for (int place = 0; place < input->shape.rank; place++) {
    int own_axis = cuts[axis_at(input->order, place)].own_axis;
    if (own_axis != NO_AXIS) cost->order.axes[n_kept++] = (uint8_t)own_axis;
  }
}

static Text take_until_comma(Text *spec) {
  const char *comma = memchr(spec->data, ',', spec->size);
  Text part = text_head(*spec, comma ? (size_t)(comma - spec->data) : spec->size);
  *spec = text_from(*spec, part.size + (comma != NULL));
  return text_trim(part);
}

// Gives each axis of the input its part of the spec. Those that it leaves out get ":".
static bool split_spec(const Tensor *input, Text spec, Text *parts, Error *error) {
  int rank = input->shape.rank, n_parts = 0, ellipsis = NO_AXIS;
  spec = text_trim(spec);
  if (text_starts(spec, "[") && text_drop(&spec, "]")) spec = text_trim(text_from(spec, 1));
  while (spec.size) {
    Text part = take_until_comma(&spec);
    if (ellipsis == NO_AXIS && text_is(part, "..."))
      ellipsis = n_parts;
    else if (n_parts < rank)
      parts[n_parts++] = part;
    else
      return misuse(error, "the slice has more axes than '%s' of shape %s", shown(input->name).text,
                    shape_shown(input->shape).text);
  }
  if (ellipsis == NO_AXIS) ellipsis = n_parts;
  int n_left_out = rank - n_parts;
  memmove(parts + ellipsis + n_left_out, parts + ellipsis,
          (size_t)(n_parts - ellipsis) * sizeof *parts);
  for (int i = 0; i < n_left_out; i++) parts[ellipsis + i] = TEXT(":");
  return true;
}

// Unlike NumPy, a range that runs past the end is an error, not a shorter range.
static bool cut_axis(Text part, int64_t size, Cut *cut, bool *is_range, Error *error) {
  int64_t start = 0, stop = size;
  Text rest = part;
  bool has_start = take_integer(&rest, &start);
  rest = text_trim(rest);
  *is_range = text_take(&rest, ":");
  rest = text_trim(rest);
  if (*is_range) take_integer(&rest, &stop);
  if (rest.size || (!has_start && !*is_range))
    return misuse(error, "'%s' is neither an index nor a range such as 0:100, with no step",
                  shown(part).text);
  if (start < 0) start += size;
  if (stop < 0) stop += size;
  if (!*is_range) stop = start + 1;
  if (start < 0 || start > stop || stop > size)
    return misuse(error, "'%s' is outside an axis of size %" PRId64, shown(part).text, size);
  *cut = (Cut){start, stop - start, NO_AXIS};
  return true;
}

bool cut_axes(const Tensor *input, Text spec, Cut *cuts, Numbers *dims, Error *error) {
  Text parts[MAX_RANK];
  if (!split_spec(input, spec, parts, error)) return false;
  for (int axis = 0; axis < input->shape.rank; axis++) {
    bool is_range;
    if (!cut_axis(parts[axis], input->shape.dims[axis], &cuts[axis], &is_range, error))
      return fail_within(error, "'%s' of shape %s", shown(input->name).text,
                         shape_shown(input->shape).text);
    if (!is_range) continue;
    cuts[axis].own_axis = dims->count;
    dims->items[dims->count++] = cuts[axis].size;
  }
  return true;
}

static void cut_channels(Quantization *quantization, const Cut *cuts) {
  if (quantization->is_irregular || quantization->axis == NO_AXIS) return;
  Cut cut = cuts[quantization->axis];
  quantization->axis = cut.own_axis;
  quantization->first_channel += (uint64_t)cut.start / quantization->group;
  quantization->is_irregular = (uint64_t)cut.start % quantization->group != 0;
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  Tensor *input = operands[0].tensor;
  Numbers dims = {0};
  Cut *cuts = NEW(&holder->arena, Cut, (size_t)input->shape.rank, error);
  if (!cuts || !cut_axes(input, operands[1].slice, cuts, &dims, error)) return NULL;
  if (shape_equal(numbers_shape(&dims), input->shape)) return input;
  if (!check_movable(input, error)) return NULL;
  Derivation derivation = {&slice_operation, .state = cuts};
  Tensor *slice = add_derived(holder, input, input->dtype, numbers_shape(&dims), derivation, error);
  if (slice && slice->quantization) cut_channels(slice->quantization, cuts);
  return slice;
}

const Operation slice_operation = {
    .name = "slice",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_SLICE}},
    .build = build,
    .read_box = read_box,
    .cost = estimate,
};
