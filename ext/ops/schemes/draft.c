#include "ops/schemes/draft.h"

#include <stdio.h>

#include "kernel/decode.h"
#include "ops/derived.h"
#include "ops/scaling.h"
#include "read/content.h"

static const char *part_name(const Draft *draft, Part part) {
  const char *name = draft->scheme->parts[part];
  while (*name == '.' || *name == '_') name++;
  return *name ? name : "tensor of codes";
}

bool draft_need(const Draft *draft, Part part, const Dtype *dtype, int rank, Error *error) {
  const Tensor *tensor = draft->parts.of[part];
  const char *name = part_name(draft, part);
  if (!tensor) return undecoded(error, "its %s is absent, or in a shard that was not named", name);
  bool is_plain =
      tensor_has_values(tensor) && dtype_is_number(tensor->dtype) && !tensor->quantization;
  if (!is_plain || (dtype && tensor->dtype != dtype))
    return undecoded(error, "its %s is %s, which is not decoded there", name, tensor->dtype->name);
  if (rank == ANY_RANK || tensor->shape.rank == rank) return true;
  return malformed(error, "its %s has the shape %s, but should have %d axes", name,
                   shape_shown(tensor->shape).text, rank);
}

bool draft_expect(const Draft *draft, Part part, const Dtype *dtype, Shape shape, Error *error) {
  if (!draft_need(draft, part, dtype, ANY_RANK, error)) return false;
  Shape found = draft->parts.of[part]->shape;
  if (shape_equal(found, shape)) return true;
  return malformed(error, "its %s has the shape %s, but should have %s", part_name(draft, part),
                   shape_shown(found).text, shape_shown(shape).text);
}

bool draft_read(const Draft *draft, Part part, Text *bytes, Error *error) {
  if (!draft_need(draft, part, NULL, ANY_RANK, error)) return false;
  Tensor *tensor = draft->parts.of[part];
  if (tensor->bytes > MAX_LAYOUT_BYTES)
    return fail(error, FAULT_LIMIT, "its %s is over the limit of 64 KiB", part_name(draft, part));
  char *space = NEW(draft->scratch, char, tensor->bytes + sizeof(uint64_t), error);
  if (!space) return false;
  space += -(uintptr_t)space % sizeof(uint64_t);
  *bytes = (Text){space, tensor->bytes};
  return tensor_load_range(tensor, 0, tensor->elements, space, error);
}

bool draft_set_shape(Draft *draft, Shape shape, Error *error) {
  uint64_t elements;
  if (!shape_count(shape, &elements, error)) return false;
  if (shape.rank > 0) memcpy(draft->shape.items, shape.dims, (size_t)shape.rank * sizeof(int64_t));
  draft->shape.count = shape.rank;
  return shape.rank > 0 || undecoded(error, "it is a single value, which is not decoded");
}

static Tensor *unpack_padded_rows(Tensor *words, Unpacking unpacking, Shape shape, Error *error) {
  uint64_t width = (uint64_t)words->shape.dims[1] * words->dtype->size * 8 / unpacking.bits;
  Tensor *padded = tensor_unpack(words, unpacking, MATRIX(shape.dims[0], width), error);
  if (!padded) return NULL;
  char slice[32];
  snprintf(slice, sizeof slice, ":,:%" PRId64, shape.dims[1]);
  return apply_unlisted(&slice_operation, padded, (Operand){true, .slice = text_of(slice)}, error);
}

bool draft_unpack(Draft *draft, Part part, Unpacking unpacking, Shape shape, Error *error) {
  Tensor **tensor = &draft->parts.of[part];
  unsigned bits = unpacking.bits;
  if (bits != 2 && bits != 4 && bits != 8)
    return undecoded(error, "its codes have %u bits, and only 2, 4 and 8 are decoded", bits);
  bool is_padded = unpacking.packing != PACKED_DOWN && shape.rank == 2 &&
                   shape_elements(shape) * bits < (*tensor)->bytes * 8;
  *tensor = is_padded ? unpack_padded_rows(*tensor, unpacking, shape, error)
                      : tensor_unpack(*tensor, unpacking, shape, error);
  return *tensor;
}

// The shape that the block cuts.
static Shape blocked_shape(const Draft *draft, int64_t *flat_length) {
  Shape shape = numbers_shape(&draft->shape);
  *flat_length = (int64_t)shape_elements(shape);
  return draft->is_flat ? (Shape){1, flat_length} : shape;
}

// Never 0, nor more than its axis.
static int64_t block_along(int64_t length, int64_t wanted) {
  if (wanted == WHOLE_AXIS || wanted > length) return length > 0 ? length : 1;
  return wanted;
}

bool draft_set_block(Draft *draft, int64_t rows, int64_t columns, Error *error) {
  if (rows < WHOLE_AXIS || rows == 0 || columns < WHOLE_AXIS || columns == 0)
    return malformed(error, "its settings give no size for its groups or blocks");
  int64_t flat_length;
  Shape shape = blocked_shape(draft, &flat_length);
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t wanted = 1;
    if (axis == shape.rank - 2) wanted = rows;
    if (axis == shape.rank - 1) wanted = columns;
    draft->block[axis] = block_along(shape.dims[axis], wanted);
  }
  return true;
}

static Numbers grid_of(const Draft *draft) {
  int64_t flat_length;
  Shape shape = blocked_shape(draft, &flat_length);
  Numbers grid = {.count = shape.rank};
  for (int axis = 0; axis < shape.rank; axis++)
    grid.items[axis] = (int64_t)divide_up((uint64_t)shape.dims[axis], (uint64_t)draft->block[axis]);
  return grid;
}

// Where only the first axis has several channels, the others may be left out.
static bool fills_grid(const Tensor *tensor, Shape grid) {
  if (tensor->shape.rank == grid.rank) return shape_equal(tensor->shape, grid);
  uint64_t n_channels = shape_elements(grid);
  if (tensor->elements != n_channels || n_channels != (uint64_t)grid.dims[0]) return false;
  return n_channels == 1 || tensor->shape.dims[0] == grid.dims[0];
}

bool draft_block_fits(const Draft *draft) {
  Numbers grid = grid_of(draft);
  return fills_grid(draft->parts.of[SCALES], numbers_shape(&grid));
}

bool draft_infer_block(Draft *draft, Error *error) {
  Shape shape = numbers_shape(&draft->shape), scales = draft->parts.of[SCALES]->shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t length = shape.dims[axis], count = axis < scales.rank ? scales.dims[axis] : 1;
    draft->block[axis] = block_along(length, WHOLE_AXIS);
    if (count <= 1 || count > length) continue;
    int64_t size = length / count;
    // A last block that is cut short would hide any other size.
    if (length % count || (size & (size - 1)))
      return undecoded(error,
                       "no config.json gives the size of its blocks, and scales of shape %s for %s "
                       "leave it in doubt",
                       shape_shown(scales).text, shape_shown(shape).text);
    draft->block[axis] = size;
  }
  return true;
}

static bool check_fits_float(const Draft *draft, Part part, Error *error) {
  if (!draft_need(draft, part, NULL, ANY_RANK, error)) return false;
  return dtype_fits_float(draft->parts.of[part]->dtype) ||
         draft_need(draft, part, DTYPE(FLOAT32), ANY_RANK, error);
}

static bool check_coefficients(const Draft *draft, Part part, Error *error) {
  Numbers grid = grid_of(draft);
  if (!check_fits_float(draft, part, error)) return false;
  bool may_be_vector = !draft->parts.of[GROUP_INDEX];
  if (may_be_vector && fills_grid(draft->parts.of[part], numbers_shape(&grid))) return true;
  return draft_expect(draft, part, NULL, numbers_shape(&grid), error);
}

static bool check_parts(const Draft *draft, Error *error) {
  Tensor *const *parts = draft->parts.of;
  if (!check_fits_float(draft, CODES, error) || !check_coefficients(draft, SCALES, error))
    return false;
  if (parts[ZERO_POINTS] && !check_coefficients(draft, ZERO_POINTS, error)) return false;
  if (parts[DIVISOR] && !check_fits_float(draft, DIVISOR, error)) return false;
  if (parts[DIVISOR] && parts[DIVISOR]->elements != 1)
    return draft_expect(draft, DIVISOR, NULL, VECTOR(1), error);
  if (!parts[GROUP_INDEX]) return true;
  int64_t length = draft->shape.items[draft->quantization.axis];
  return draft_expect(draft, GROUP_INDEX, DTYPE(INT32), VECTOR(length), error);
}

static Tensor *swap_last_axes(Tensor *tensor, Error *error) {
  int rank = tensor->shape.rank;
  int64_t axes[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) axes[axis] = axis;
  axes[rank - 2] = rank - 1;
  axes[rank - 1] = rank - 2;
  return apply_unlisted(&transpose_operation, tensor, (Operand){true, .numbers = {rank, axes}},
                        error);
}

Tensor *draft_finish(Draft *draft, Error *error) {
  if (!check_parts(draft, error)) return NULL;
  Tensor **parts = draft->parts.of;
  Quantization quantization = draft->quantization;
  quantization.scale.vector = parts[SCALES];
  quantization.zero_point.vector = parts[ZERO_POINTS];
  quantization.divisor.vector = parts[DIVISOR];
  quantization.group_index = parts[GROUP_INDEX];
  quantization.codebook = parts[CODEBOOK];
  quantization.block = draft->block;
  Tensor *real = tensor_scale(parts[CODES], &quantization, error);
  if (real && draft->is_flat) return reshape_unlisted(real, numbers_shape(&draft->shape), error);
  return real && draft->is_transposed ? swap_last_axes(real, error) : real;
}
