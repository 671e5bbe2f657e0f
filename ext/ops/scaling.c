#include "ops/scaling.h"

#include <assert.h>
#include <stdlib.h>

#include "kernel/affine.h"
#include "kernel/decode.h"
#include "ops/derived.h"
#include "read/read.h"
#include "read/slabs.h"

enum {
  USUAL_SLAB = 128 * KIB, // elements
  LARGEST_SLAB = 512 * KIB,
  CHUNK_MULTIPLE = 256, // the engine rounds a chunk to one
  MOST_INPUTS = 6,
  ALIGNMENT = 64,
};

// What is worked out to scale one slab.
typedef struct {
  const Tensor *tensor;
  const Quantization *quantization;
  const Box *slab;
  Box channels;    // those that it needs, in the grid of all
  uint32_t *index; // for each of its indices along the axis of a group index, the group
  // Its groups along that axis are far apart, so each index has a channel read for it.
  bool is_scattered;
} Slab;

static const Quantization *quantization_of(const Tensor *tensor) {
  return tensor->derivation->state;
}

static uint64_t group_along(const Tensor *tensor, int axis) {
  const Quantization *quantization = quantization_of(tensor);
  if (quantization->block) return (uint64_t)quantization->block[axis];
  return axis == quantization->axis ? quantization->group : (uint64_t)tensor->shape.dims[axis];
}

bool check_group_index(double number, uint64_t n_groups, Error *error) {
  if (number >= 0 && number < (double)n_groups) return true;
  return malformed(error, "its g_idx has %.0f, which is out of range for %" PRIu64 " groups",
                   number, n_groups);
}

static bool read_index(Slab *slab, Error *error) {
  const Quantization *quantization = slab->quantization;
  int axis = quantization->axis;
  size_t count = (size_t)slab->slab->size[axis];
  int32_t *index = allocate(count * sizeof *index, error);
  slab->index = (uint32_t *)index;
  if (!index) return false;
  if (!tensor_read(quantization->group_index, (uint64_t)slab->slab->start[axis], count, index,
                   error))
    return false;
  int32_t low = INT32_MAX, high = INT32_MIN;
  for (size_t i = 0; i < count; i++) {
    low = index[i] < low ? index[i] : low;
    high = index[i] > high ? index[i] : high;
  }
  uint64_t n_groups = (uint64_t)quantization->scale.vector->shape.dims[axis];
  if (!check_group_index(low, n_groups, error) || !check_group_index(high, n_groups, error))
    return false;
  for (size_t i = 0; i < count; i++) index[i] -= low;
  size_t span = (size_t)(high - low) + 1;
  slab->is_scattered = span > count;
  slab->channels.start[axis] = low;
  slab->channels.size[axis] = (int64_t)min_u64(span, count);
  return true;
}

static bool find_channels(Slab *slab, Channels *channels, Error *error) {
  const Box *box = slab->slab;
  slab->channels.rank = box->rank;
  channels->rank = 0;
  channels_add_axis(channels, (GroupedAxis){.size = 1, .n_groups = 1});
  for (int place = 0; place < box->rank; place++) {
    int axis = axis_at(slab->tensor->order, place);
    GroupedAxis grouped = {.size = (size_t)box->size[axis], .group = 1};
    if (slab->quantization->group_index && axis == slab->quantization->axis) {
      if (!read_index(slab, error)) return false;
      if (!slab->is_scattered) grouped.index = slab->index;
    } else {
      grouped.group = group_along(slab->tensor, axis);
      grouped.skipped = (size_t)box->start[axis] % grouped.group;
      slab->channels.start[axis] = box->start[axis] / (int64_t)grouped.group;
      slab->channels.size[axis] = (int64_t)divide_up(grouped.skipped + grouped.size, grouped.group);
    }
    grouped.n_groups = (size_t)slab->channels.size[axis];
    channels_add_axis(channels, grouped);
  }
  return true;
}

static bool read_scattered(const Slab *slab, const Tensor *grid, const Target *target,
                           Error *error) {
  int axis = slab->quantization->axis;
  Box part = slab->channels;
  Target place = *target;
  part.size[axis] = 1;
  for (int64_t i = 0; i < slab->channels.size[axis]; i++) {
    part.start[axis] = slab->channels.start[axis] + slab->index[i];
    if (!tensor_read_into(grid, &part, &place, error)) return false;
    place.data += (size_t)target->strides[axis] * target->element_size;
  }
  return true;
}

// The elements of a coefficient's tensor for the slab's channels, packed in the slab's order.
static bool read_stored(const Slab *slab, const Tensor *vector, void *out, Error *error) {
  const Box *channels = &slab->channels;
  if (vector->shape.rank != channels->rank) {
    // The channels lie along one axis, so they start at 0 on the others.
    int64_t first = 0;
    for (int axis = 0; axis < channels->rank; axis++) first += channels->start[axis];
    return tensor_read(vector, (uint64_t)first, box_elements(channels), out, error);
  }
  Target target;
  target_init_packed(&target, out, vector->dtype->size, box_shape(channels), slab->tensor->order);
  if (slab->is_scattered) return read_scattered(slab, vector, &target, error);
  return tensor_read_into(vector, channels, &target, error);
}

// `stored` is room for as many elements of any dtype.
static bool read_floats(const Slab *slab, Coefficient coefficient, float divisor, void *stored,
                        float *out, Error *error) {
  size_t count = box_elements(&slab->channels);
  const Tensor *vector = coefficient.vector;
  if (!vector)
    memset(out, 0, count * sizeof *out);
  else if (!read_stored(slab, vector, vector->dtype == DTYPE(FLOAT32) ? out : stored, error))
    return false;
  if (vector && vector->dtype != DTYPE(FLOAT32)) decode_floats(vector->dtype, stored, count, out);
  shift_and_divide(out, count, (float)coefficient.number, divisor);
  return true;
}

static bool read_doubles(const Slab *slab, Coefficient coefficient, void *stored, double *out,
                         Error *error) {
  size_t count = box_elements(&slab->channels);
  const Tensor *vector = coefficient.vector;
  if (!vector) {
    for (size_t i = 0; i < count; i++) out[i] = coefficient.number;
    return true;
  }
  if (!read_stored(slab, vector, stored, error)) return false;
  const double *values = decode_doubles(vector->dtype, stored, count, out).values;
  if (values != out) memcpy(out, values, count * sizeof *out);
  return true;
}

// All of a short tensor whose dtype fits float32.
static bool read_short(const Tensor *tensor, float *out, Error *error) {
  float stored[CODEBOOK_ENTRIES];
  assert(tensor->elements <= COUNT(stored));
  if (!tensor_read(tensor, 0, tensor->elements, stored, error)) return false;
  const float *values = decode_floats(tensor->dtype, stored, tensor->elements, out);
  if (values != out) memcpy(out, values, tensor->elements * sizeof *out);
  return true;
}

static bool fits_float(Coefficient coefficient) {
  if (coefficient.vector) return dtype_fits_float(coefficient.vector->dtype);
  return (float)coefficient.number == coefficient.number;
}

static bool needs_doubles(const Tensor *tensor) {
  const Quantization *quantization = quantization_of(tensor);
  return !dtype_fits_float(input_of(tensor)->dtype) || !fits_float(quantization->scale) ||
         !fits_float(quantization->zero_point);
}

static size_t bytes_for_channel(const Tensor *tensor) {
  return 3 * (needs_doubles(tensor) ? sizeof(double) : sizeof(float));
}

static bool read_narrow_channels(const Slab *slab, float *space, Channels *channels, Error *error) {
  const Quantization *quantization = slab->quantization;
  size_t count = box_elements(&slab->channels);
  float *scales = space, *zero_points = space + count, *stored = space + 2 * count;
  channels->scales = scales;
  channels->zero_points = zero_points;
  channels->are_doubles = false;
  float divisor = quantization->divisor.number != 0 ? (float)quantization->divisor.number : 1;
  const Tensor *stored_divisor = quantization->divisor.vector;
  if (stored_divisor && !read_short(stored_divisor, &divisor, error)) return false;
  return read_floats(slab, quantization->scale, divisor, stored, scales, error) &&
         read_floats(slab, quantization->zero_point, 1, stored, zero_points, error);
}

// Most of those that are stored wide are floats all the same, which are far quicker to apply.
static bool read_wide_channels(const Slab *slab, double *space, Channels *channels, Error *error) {
  size_t count = box_elements(&slab->channels);
  double *scales = space, *zero_points = space + count;
  void *spare = space + 2 * count;
  if (!read_doubles(slab, slab->quantization->scale, spare, scales, error)) return false;
  if (!read_doubles(slab, slab->quantization->zero_point, spare, zero_points, error)) return false;
  bool are_floats =
      dtype_fits_float(input_of(slab->tensor)->dtype) && narrow_exactly(space, 2 * count, spare);
  channels->are_doubles = !are_floats;
  channels->scales = are_floats ? spare : scales;
  channels->zero_points = are_floats ? (void *)((float *)spare + count) : zero_points;
  return true;
}

static bool scale_slab(const Slab *slab, Channels *channels, float *out, Error *error) {
  const Tensor *tensor = slab->tensor, *codes = input_of(tensor);
  size_t count = box_elements(slab->slab);
  size_t code_bytes = divide_up(count * codes->dtype->size, ALIGNMENT) * ALIGNMENT;
  size_t channel_bytes = box_elements(&slab->channels) * bytes_for_channel(tensor);
  char *memory = allocate(ALIGNMENT + code_bytes + channel_bytes, error);
  if (!memory) return false;
  char *space = memory + -(uintptr_t)memory % ALIGNMENT;
  void *for_channels = space + code_bytes;
  Target packed;
  target_init_packed(&packed, space, codes->dtype->size, box_shape(slab->slab), tensor->order);
  bool ok = needs_doubles(tensor) ? read_wide_channels(slab, for_channels, channels, error)
                                  : read_narrow_channels(slab, for_channels, channels, error);
  ok = ok && tensor_read_into(codes, slab->slab, &packed, error);
  if (ok) apply_scales(codes->dtype, space, count, channels, out);
  free(memory);
  return ok;
}

// `entries` has room for any. Floats of 4 bits are quicker to look up than to decode.
static bool read_codebook(const Tensor *tensor, float *entries, Channels *channels, Error *error) {
  static const uint8_t nibbles[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Tensor *codebook = quantization_of(tensor)->codebook, *codes = input_of(tensor);
  bool are_unpacked_floats = codes->dtype == DTYPE(FLOAT4_E2M1FN) && codes->derivation;
  channels->codebook = codebook || are_unpacked_floats ? entries : NULL;
  channels->n_entries = codebook ? codebook->elements : COUNT(nibbles);
  if (are_unpacked_floats) decode_floats(codes->dtype, nibbles, COUNT(nibbles), entries);
  return !codebook || read_short(codebook, entries, error);
}

static bool read_slab(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  Slab slab = {tensor, quantization_of(tensor), .slab = box};
  float entries[CODEBOOK_ENTRIES];
  Channels channels;
  if (!read_codebook(tensor, entries, &channels, error)) return false;
  bool ok = find_channels(&slab, &channels, error) &&
            scale_slab(&slab, &channels, (void *)target->data, error);
  free(slab.index);
  return ok;
}

// Whole rows, or whole rows of words, so that a slab takes one read of each input.
static uint64_t slab_elements(const Tensor *tensor) {
  uint64_t unit = input_of(tensor)->chunk;
  if (unit == 0 && tensor->shape.rank > 1 && tensor->elements > 0)
    unit = tensor->elements / (uint64_t)tensor->shape.dims[0];
  if (unit > LARGEST_SLAB && tensor->shape.rank > 2)
    unit = (uint64_t)tensor->shape.dims[tensor->shape.rank - 1];
  while (unit % CHUNK_MULTIPLE) unit *= 2;
  if (unit == 0 || unit > LARGEST_SLAB) return USUAL_SLAB;
  return max_u64(USUAL_SLAB / unit, 1) * unit;
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  return read_by_slabs(tensor, box, target, slab_elements(tensor), read_slab, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Tensor *codes = input_of(tensor);
  const Quantization *quantization = quantization_of(tensor);
  if (codes->order) cost->order = *codes->order;
  uint64_t slab = slab_elements(tensor);
  cost->chunk = max_u64(cost->chunk, slab);
  const Tensor *scales = quantization->scale.vector;
  // A slab has about its share of the channels, unless an index scatters them.
  uint64_t n_slabs = quantization->group_index ? 1 : max_u64(tensor->elements / slab, 1);
  uint64_t n_channels = scales ? min_u64(scales->elements / n_slabs, slab) : 1;
  cost->buffer_bytes =
      slab * (codes->dtype->size + sizeof(float)) + n_channels * bytes_for_channel(tensor);
}

static const Operation scaling = {.read_box = read_box, .cost = estimate};

bool tensor_is_scaled(const Tensor *tensor) {
  return tensor->derivation && tensor->derivation->operation == &scaling;
}

const Quantization *scaling_behind(const Tensor *tensor) {
  while (tensor->derivation->only_reorders) tensor = input_of(tensor);
  return quantization_of(tensor);
}

Tensor *tensor_scale(Tensor *codes, const Quantization *quantization, Error *error) {
  Quantization *own = arena_copy(&codes->owner->arena, quantization, sizeof *own, error);
  if (!own) return NULL;
  if (own->block) {
    size_t size = (size_t)codes->shape.rank * sizeof *own->block;
    own->block = arena_copy(&codes->owner->arena, own->block, size, error);
    if (!own->block) return NULL;
  }
  // Frameworks record a lone scale as a double, but apply it as a float.
  if (!own->scale.vector) own->scale.number = (float)own->scale.number;
  Tensor *inputs[MOST_INPUTS] = {codes};
  Derivation derivation = {&scaling, inputs, 1, own, .origin = tensor_origin(codes)};
  Tensor *others[] = {own->scale.vector, own->zero_point.vector, own->divisor.vector, own->codebook,
                      own->group_index};
  for (size_t i = 0; i < COUNT(others); i++)
    if (others[i]) inputs[derivation.n_inputs++] = others[i];
  return new_unlisted(DTYPE(FLOAT32), codes->shape, derivation, error);
}
