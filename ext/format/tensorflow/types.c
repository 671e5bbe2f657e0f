#include "format/tensorflow/types.h"

enum { REFERENCE_OFFSET = 100 };

static const TfType types[] = {
    {DTYPE(FLOAT32), 1, 5, true},
    {DTYPE(FLOAT64), 2, 6, true},
    {DTYPE(INT32), 3, 7, true},
    {DTYPE(UINT8), 4, 7, true},
    {DTYPE(INT16), 5, 7, true},
    {DTYPE(INT8), 6, 7, true},
    {DTYPE(STRING), 7, 8, true},
    {DTYPE(COMPLEX64), 8, 9, true},
    {DTYPE(INT64), 9, 10, true},
    {DTYPE(BOOL), 10, 11, true},
    {DTYPE(QINT8), 11, 7, true},
    {DTYPE(QUINT8), 12, 7, true},
    {DTYPE(QINT32), 13, 7, true},
    {DTYPE(BFLOAT16), 14, 13, false},
    {DTYPE(QINT16), 15, 7, false},
    {DTYPE(QUINT16), 16, 7, false},
    {DTYPE(UINT16), 17, 7, true},
    {DTYPE(COMPLEX128), 18, 12, true},
    {DTYPE(FLOAT16), 19, 13, true},
    {DTYPE(RESOURCE), 20, 14, false},
    {DTYPE(VARIANT), 21, 15, false},
    {DTYPE(UINT32), 22, 16, false},
    {DTYPE(UINT64), 23, 17, false},
    {DTYPE(FLOAT8_E5M2), 24, 18, false},
    {DTYPE(FLOAT8_E4M3FN), 25, 18, false},
    {DTYPE(FLOAT8_E4M3FNUZ), 26, 18, false},
    {DTYPE(FLOAT8_E4M3B11FNUZ), 27, 18, false},
    {DTYPE(FLOAT8_E5M2FNUZ), 28, 18, false},
    {DTYPE(INT4), 29, 7, false},
    {DTYPE(UINT4), 30, 7, false},
};

const TfType *tf_type_of(const Dtype *dtype) {
  for (size_t i = 0; i < COUNT(types); i++)
    if (types[i].dtype == dtype) return &types[i];
  return NULL;
}

WireType tf_wire_type(const TfType *type) {
  return field_wire_type(
      protobuf_c_message_descriptor_get_field(&tf__tensor_proto__descriptor, type->field));
}

const Dtype *tf_dtype(Arena *arena, int number, Error *error) {
  int base = number > REFERENCE_OFFSET ? number - REFERENCE_OFFSET : number;
  if (base >= 1 && base <= (int)COUNT(types)) return types[base - 1].dtype;
  return dtype_unknown_number(arena, number, error);
}

bool tf_shape(const Tf__TensorShapeProto *proto, Numbers *dims, Error *error) {
  dims->count = proto && proto->unknown_rank ? -1 : 0;
  if (!proto || proto->unknown_rank) return true;
  if (!rank_allowed(proto->n_dim, error)) return false;
  for (size_t i = 0; i < proto->n_dim; i++) dims->items[dims->count++] = proto->dim[i]->size;
  return true;
}

Tensor *tf_add_tensor(Checkpoint *checkpoint, Text name, int dtype,
                      const Tf__TensorShapeProto *shape, Error *error) {
  Numbers dims;
  const Dtype *type = tf_dtype(&checkpoint->arena, dtype, error);
  if (!type || !tf_shape(shape, &dims, error))
    return error_blame(error, checkpoint->name, name), NULL;
  if (dims.count < 0) dims.count = 0; // as TensorFlow reads it
  return checkpoint_add_tensor(checkpoint, name, type, numbers_shape(&dims), error);
}

static bool is_whole_axis(const Tf__TensorSliceProto__Extent *extent) {
  return extent->start == 0 && (!extent->has_length_case || extent->length == -1);
}

bool tf_place_piece(Tensor *tensor, Piece *piece, const Tf__TensorSliceProto *slice, Error *error) {
  Shape shape = tensor->shape;
  size_t rank = (size_t)shape.rank;
  if (slice->n_extent != rank)
    return malformed(error, "a slice has %zu axes, but its shape has %zu", slice->n_extent, rank);
  piece->region.dims = shape.dims;
  piece->region.whole_axes = UINT64_MAX;
  for (size_t i = 0; i < rank; i++)
    if (!is_whole_axis(slice->extent[i])) piece->region.whole_axes &= ~((uint64_t)1 << i);
  if (piece->region.whole_axes == UINT64_MAX) return true;

  int64_t *start = NEW(&tensor->owner->arena, int64_t, 2 * rank, error), *dims = start + rank;
  if (!start) return false;
  for (size_t i = 0; i < rank; i++) {
    const Tf__TensorSliceProto__Extent *extent = slice->extent[i];
    start[i] = extent->start;
    dims[i] = extent->has_length_case && !is_whole_axis(extent) ? extent->length : shape.dims[i];
    if (!range_fits((uint64_t)start[i], (uint64_t)dims[i], (uint64_t)shape.dims[i]))
      return fail(error, FAULT_COVERAGE,
                  "a slice of %" PRId64 " from %" PRId64 " on axis %zu lies outside its shape %s",
                  dims[i], start[i], i, shape_shown(shape).text);
  }
  piece->region.start = start;
  piece->region.dims = dims;
  return true;
}

// The fewest big-endian bytes that hold seven bits each; the top bits, flipped, count the bytes.
static void add_ordered(Buffer *key, int64_t value) {
  uint64_t magnitude = value < 0 ? ~(uint64_t)value : (uint64_t)value;
  int size = 1;
  while (size < 10 && magnitude >> (7 * size - 1)) size++;
  for (int i = 0; i < size; i++) {
    int shift = 8 * (size - 1 - i), flipped = size - 8 * i;
    int byte = (int)(value >> (shift < 63 ? shift : 63) & 0xff);
    buffer_add_byte(key, byte ^ (flipped >= 8 ? 0xff : flipped > 0 ? 0xff00 >> flipped & 0xff : 0));
  }
}

void tf_slice_key(Buffer *key, Text name, int rank, const Piece *piece) {
  buffer_add_byte(key, 0);
  for (size_t i = 0; i < name.size; i++) {
    uint8_t byte = (uint8_t)name.data[i];
    buffer_add_byte(key, byte);
    if (byte == 0 || byte == 0xff) buffer_add_byte(key, byte ^ 0xff);
  }
  buffer_add(key, "\0\1", 2);
  if (rank) buffer_add_byte(key, 1);
  buffer_add_byte(key, rank);
  for (int axis = 0; axis < rank; axis++) {
    add_ordered(key, piece_start(piece, axis));
    add_ordered(key, piece->region.whole_axes >> axis & 1 ? -1 : piece->region.dims[axis]);
  }
}

Tf__TensorShapeProto *tf_shape_message(Arena *arena, Shape shape, Error *error) {
  Tf__TensorShapeProto *message = message_new(arena, &tf__tensor_shape_proto__descriptor, error);
  if (!message || !(message->dim = message_list(arena, &tf__tensor_shape_proto__dim__descriptor,
                                                (size_t)shape.rank, error)))
    return NULL;
  for (int axis = 0; axis < shape.rank; axis++)
    message->dim[message->n_dim++]->size = shape.dims[axis];
  return message;
}

Tf__TensorSliceProto *tf_slice_message(Arena *arena, int rank, const Piece *piece, Error *error) {
  Tf__TensorSliceProto *message = message_new(arena, &tf__tensor_slice_proto__descriptor, error);
  if (!message || !(message->extent = message_list(
                        arena, &tf__tensor_slice_proto__extent__descriptor, (size_t)rank, error)))
    return NULL;
  for (int axis = 0; axis < rank; axis++) {
    Tf__TensorSliceProto__Extent *extent = message->extent[message->n_extent++];
    if (piece->region.whole_axes >> axis & 1) continue;
    extent->start = piece_start(piece, axis);
    extent->has_length_case = TF__TENSOR_SLICE_PROTO__EXTENT__HAS_LENGTH_LENGTH;
    extent->length = piece->region.dims[axis];
  }
  return message;
}

bool tf_put_versions(Json *object, const Tf__VersionDef *versions, Error *error) {
  if (!versions) return true;
  Json *child = json_put(object, "versions", json_object(), error);
  return child && json_put(child, "producer", json_integer(versions->producer), error) &&
         json_put(child, "min_consumer", json_integer(versions->min_consumer), error);
}

bool tf_put_shape(Json *object, const Tf__TensorShapeProto *shape, Error *error) {
  if (shape && shape->unknown_rank) return json_put(object, "shape", json_null(), error);
  Json *dims = json_put(object, "shape", json_array(), error);
  if (!dims) return false;
  for (size_t i = 0; shape && i < shape->n_dim; i++)
    if (!json_push(dims, json_integer(shape->dim[i]->size), error)) return false;
  return true;
}
