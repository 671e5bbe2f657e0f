#include "format/tflite/scales.h"

#include "container/range.h"
#include "ops/quantization.h"

enum {
  QUANTIZATION_SCALE = 2,
  QUANTIZATION_ZERO_POINT = 3,
  QUANTIZATION_DETAILS_TYPE = 4,
  QUANTIZATION_DETAILS = 5,
  QUANTIZATION_AXIS = 6,
};
enum { DETAILS_NONE = 0, DETAILS_BLOCKWISE = 2 };
enum { BLOCKWISE_SCALES = 0, BLOCKWISE_ZERO_POINTS = 1, BLOCKWISE_SIZE = 2 };

static const Dtype *quantized_dtype(const Dtype *dtype) {
  static const DtypeId pairs[][2] = {{INT64, QINT64},   {INT32, QINT32}, {INT16, QINT16},
                                     {INT8, QINT8},     {INT4, QINT4},   {INT2, QINT2},
                                     {UINT16, QUINT16}, {UINT8, QUINT8}, {UINT4, QUINT4}};
  for (size_t i = 0; i < COUNT(pairs); i++)
    if (dtype == DTYPE(pairs[i][0])) return DTYPE(pairs[i][1]);
  return dtype;
}

static bool read_int32(Flatbuffer *flat, FlatTable table, unsigned field, int64_t *number,
                       Error *error) {
  uint64_t bits;
  if (!flat_number(flat, table, field, sizeof(int32_t), &bits, error)) return false;
  *number = sign_extend(bits, 32);
  return true;
}

static bool read_affine(Flatbuffer *flat, Scaling *scaling, Error *error) {
  if (!flat_vector(flat, scaling->table, QUANTIZATION_SCALE, sizeof(float), &scaling->scales,
                   error))
    return false;
  if (scaling->scales.count == 0) return true;
  scaling->kind = SCALING_AFFINE;
  return flat_number_at(flat, scaling->scales, 0, sizeof(float), &scaling->first_scale, error);
}

static bool read_blocks(Flatbuffer *flat, Scaling *scaling, Error *error) {
  scaling->kind = SCALING_BLOCKS;
  if (!flat_table(flat, scaling->table, QUANTIZATION_DETAILS, &scaling->table, error)) return false;
  return read_int32(flat, scaling->table, BLOCKWISE_SCALES, &scaling->scale_tensor, error) &&
         read_int32(flat, scaling->table, BLOCKWISE_ZERO_POINTS, &scaling->zero_point_tensor,
                    error);
}

bool tflite_read_scaling(TfliteModel *model, FlatTable tensor, const Dtype **dtype,
                         Scaling *scaling, Error *error) {
  Flatbuffer *flat = &model->flat;
  *scaling = (Scaling){.scale_tensor = -1, .zero_point_tensor = -1};
  if ((*dtype)->kind != KIND_SIGNED && (*dtype)->kind != KIND_UNSIGNED) return true;
  uint64_t details;
  if (!flat_table(flat, tensor, TFLITE_QUANTIZATION, &scaling->table, error)) return false;
  if (!flat_number(flat, scaling->table, QUANTIZATION_DETAILS_TYPE, 1, &details, error))
    return false;
  bool ok = true;
  if (details == DETAILS_NONE)
    ok = read_affine(flat, scaling, error);
  else if (details == DETAILS_BLOCKWISE)
    ok = read_blocks(flat, scaling, error);
  else
    scaling->kind = SCALING_UNKNOWN;
  if (scaling->kind != SCALING_NONE) *dtype = quantized_dtype(*dtype);
  return ok;
}

// It is in no listing.
static Tensor *new_vector(Tensor *namesake, const Dtype *dtype, uint64_t count, Extent bytes,
                          Error *error) {
  Checkpoint *checkpoint = namesake->owner;
  Shape shape = {1, &(int64_t){(int64_t)count}};
  Tensor *vector = checkpoint_add_tensor(checkpoint, namesake->name, dtype, shape, error);
  if (!vector) return NULL;
  checkpoint_keep_tensors(checkpoint, checkpoint->tensors.count - 1);
  Piece *piece = tensor_add_range(vector, bytes.file, bytes.offset, bytes.size, error);
  if (!piece) return NULL;
  piece->encoding.is_packed = tflite_is_packed(dtype);
  return vector;
}

// `dtype` is float32 or int64.
static bool read_coefficient(Flatbuffer *flat, Tensor *tensor, FlatVector numbers,
                             const Dtype *dtype, Coefficient *coefficient, Error *error) {
  if (numbers.count == 0) return true;
  if (numbers.count > 1) {
    Extent bytes = range_part(flat->extent, numbers.start, dtype_bytes(dtype, numbers.count));
    coefficient->vector = new_vector(tensor, dtype, numbers.count, bytes, error);
    return coefficient->vector;
  }
  uint64_t bits;
  if (!flat_number_at(flat, numbers, 0, dtype->size, &bits, error)) return false;
  float real;
  memcpy(&real, &bits, sizeof real);
  coefficient->number = dtype->kind == KIND_FLOAT ? real : (double)(int64_t)bits;
  return true;
}

static bool apply_affine(Flatbuffer *flat, const Scaling *scaling, Tensor *tensor, Error *error) {
  Quantization quantization = {.axis = NO_AXIS, .group = 1};
  if (scaling->scales.count > 1) {
    int64_t axis;
    if (!read_int32(flat, scaling->table, QUANTIZATION_AXIS, &axis, error)) return false;
    // Old converters gave a depthwise convolution's bias the axis of its kernel.
    if (tensor->shape.rank == 1) axis = 0;
    if (axis < 0 || axis >= tensor->shape.rank)
      return malformed(error, "its scales lie along none of its axes");
    quantization.axis = (int)axis;
  }
  FlatVector zero_points;
  if (!flat_vector(flat, scaling->table, QUANTIZATION_ZERO_POINT, sizeof(int64_t), &zero_points,
                   error))
    return false;
  if (!read_coefficient(flat, tensor, scaling->scales, DTYPE(FLOAT32), &quantization.scale, error))
    return false;
  if (!read_coefficient(flat, tensor, zero_points, DTYPE(INT64), &quantization.zero_point, error))
    return false;
  return tensor_set_quantization(tensor, quantization, error);
}

// Leaves `*vector` NULL unless that sibling is a constant with `count` elements.
static bool flatten_sibling(TfliteModel *model, FlatVector siblings, int64_t index, uint64_t count,
                            Tensor *tensor, Tensor **vector, Error *error) {
  FlatTable sibling;
  Extent bytes;
  Numbers dims;
  uint64_t elements;
  if (!flat_table_at(&model->flat, siblings, (uint64_t)index, &sibling, error)) return false;
  if (!tflite_tensor_bytes(model, sibling, &bytes, error)) return false;
  if (!tflite_dims(model, sibling, TFLITE_SHAPE, &dims, error)) return false;
  if (!shape_count(numbers_shape(&dims), &elements, error)) return false;
  if (bytes.size == 0 || elements != count) return true;
  const Dtype *dtype = tflite_dtype(model, sibling, &tensor->owner->arena, error);
  *vector = dtype ? new_vector(tensor, dtype, count, bytes, error) : NULL;
  return *vector;
}

// Blocks run along the last axis. Coefficients that don't fit that leave the tensor undecoded.
static bool apply_blocks(TfliteModel *model, FlatVector siblings, const Scaling *scaling,
                         Tensor *tensor, Error *error) {
  int64_t size;
  if (!read_int32(&model->flat, scaling->table, BLOCKWISE_SIZE, &size, error)) return false;
  tensor->is_undecoded = true;
  Shape shape = tensor->shape;
  if (size <= 0 || shape.rank == 0 || shape.dims[shape.rank - 1] % size) return true;

  Quantization blocks = {.group = (uint64_t)size};
  uint64_t count = tensor->elements / blocks.group;
  if (!flatten_sibling(model, siblings, scaling->scale_tensor, count, tensor, &blocks.scale.vector,
                       error))
    return false;
  bool has_zero_points = scaling->zero_point_tensor >= 0;
  if (has_zero_points && !flatten_sibling(model, siblings, scaling->zero_point_tensor, count,
                                          tensor, &blocks.zero_point.vector, error))
    return false;
  if (!blocks.scale.vector || (has_zero_points && !blocks.zero_point.vector)) return true;
  tensor->is_undecoded = false;
  return tensor_set_block_quantization(tensor, blocks, error);
}

bool tflite_apply_scaling(TfliteModel *model, FlatVector siblings, const Scaling *scaling,
                          Tensor *tensor, Error *error) {
  if (scaling->kind == SCALING_UNKNOWN) tensor->is_undecoded = true;
  if (scaling->kind == SCALING_NONE || tensor->is_undecoded) return true;
  if (scaling->kind == SCALING_BLOCKS) return apply_blocks(model, siblings, scaling, tensor, error);
  return apply_affine(&model->flat, scaling, tensor, error);
}
