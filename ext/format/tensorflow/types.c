#include "format/tensorflow/types.h"

enum { REFERENCE_OFFSET = 100 };

static const TfType types[] = {
    {1, DTYPE(FLOAT32), 5, true},        {2, DTYPE(FLOAT64), 6, true},
    {3, DTYPE(INT32), 7, true},          {4, DTYPE(UINT8), 7, true},
    {5, DTYPE(INT16), 7, true},          {6, DTYPE(INT8), 7, true},
    {7, DTYPE(STRING), 8, true},         {8, DTYPE(COMPLEX64), 9, true},
    {9, DTYPE(INT64), 10, true},         {10, DTYPE(BOOL), 11, true},
    {11, DTYPE(QINT8), 7, true},         {12, DTYPE(QUINT8), 7, true},
    {13, DTYPE(QINT32), 7, true},        {14, DTYPE(BFLOAT16), 13, false},
    {15, DTYPE(QINT16), 7, false},       {16, DTYPE(QUINT16), 7, false},
    {17, DTYPE(UINT16), 7, true},        {18, DTYPE(COMPLEX128), 12, true},
    {19, DTYPE(FLOAT16), 13, true},      {20, DTYPE(RESOURCE), 14, false},
    {21, DTYPE(VARIANT), 15, false},     {22, DTYPE(UINT32), 16, false},
    {23, DTYPE(UINT64), 17, false},      {24, DTYPE(FLOAT8_E5M2), 18, false},
    {25, DTYPE(FLOAT8_E4M3FN), 18, false}, {26, DTYPE(FLOAT8_E4M3FNUZ), 18, false},
    {27, DTYPE(FLOAT8_E4M3B11FNUZ), 18, false}, {28, DTYPE(FLOAT8_E5M2FNUZ), 18, false},
    {29, DTYPE(INT4), 7, false},         {30, DTYPE(UINT4), 7, false},
};

const TfType *tf_type_of(const Dtype *dtype) {
  for (size_t i = 0; i < COUNT(types); i++)
    if (types[i].dtype == dtype) return &types[i];
  return NULL;
}

WireType tf_wire_type(const TfType *type) {
  return field_wire_type(protobuf_c_message_descriptor_get_field(&tf__tensor_proto__descriptor, type->field));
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

Tensor *tf_add_tensor(Checkpoint *checkpoint, Text name, int dtype, const Tf__TensorShapeProto *shape, Error *error) {
  Numbers dims;
  const Dtype *type = tf_dtype(&checkpoint->arena, dtype, error);
  if (!type || !tf_shape(shape, &dims, error)) return error_blame(error, checkpoint->name, name), NULL;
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
  piece->dims = shape.dims;
  piece->whole_axes = UINT64_MAX;
  for (size_t i = 0; i < rank; i++)
    if (!is_whole_axis(slice->extent[i])) piece->whole_axes &= ~((uint64_t)1 << i);
  if (piece->whole_axes == UINT64_MAX) return true;

  int64_t *start = NEW(&tensor->owner->arena, int64_t, 2 * rank, error), *dims = start + rank;
  if (!start) return false;
  for (size_t i = 0; i < rank; i++) {
    const Tf__TensorSliceProto__Extent *extent = slice->extent[i];
    start[i] = extent->start;
    dims[i] = extent->has_length_case && !is_whole_axis(extent) ? extent->length : shape.dims[i];
    if (!range_fits((uint64_t)start[i], (uint64_t)dims[i], (uint64_t)shape.dims[i]))
      return fail(error, FAULT_COVERAGE, "a slice of %" PRId64 " from %" PRId64 " on axis %zu lies outside its shape %s",
                  dims[i], start[i], i, shape_shown(shape).text);
  }
  piece->start = start;
  piece->dims = dims;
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
    add_ordered(key, piece->whole_axes >> axis & 1 ? -1 : piece->dims[axis]);
  }
}

Tf__TensorShapeProto *tf_shape_message(Arena *arena, Shape shape, Error *error) {
  Tf__TensorShapeProto *message = message_new(arena, &tf__tensor_shape_proto__descriptor, error);
  if (!message || !(message->dim = message_list(arena, &tf__tensor_shape_proto__dim__descriptor, (size_t)shape.rank, error)))
    return NULL;
  for (int axis = 0; axis < shape.rank; axis++) message->dim[message->n_dim++]->size = shape.dims[axis];
  return message;
}

Tf__TensorSliceProto *tf_slice_message(Arena *arena, int rank, const Piece *piece, Error *error) {
  Tf__TensorSliceProto *message = message_new(arena, &tf__tensor_slice_proto__descriptor, error);
  if (!message || !(message->extent = message_list(arena, &tf__tensor_slice_proto__extent__descriptor, (size_t)rank, error)))
    return NULL;
  for (int axis = 0; axis < rank; axis++) {
    Tf__TensorSliceProto__Extent *extent = message->extent[message->n_extent++];
    if (piece->whole_axes >> axis & 1) continue;
    extent->start = piece_start(piece, axis);
    extent->has_length_case = TF__TENSOR_SLICE_PROTO__EXTENT__HAS_LENGTH_LENGTH;
    extent->length = piece->dims[axis];
  }
  return message;
}

bool tf_put_versions(json_t *object, const Tf__VersionDef *versions, Error *error) {
  if (!versions) return true;
  json_t *child = json_child(object, "versions", json_object(), error);
  return child && json_put(child, "producer", json_integer(versions->producer), error) &&
         json_put(child, "min_consumer", json_integer(versions->min_consumer), error);
}

json_t *tf_shape_json(const Tf__TensorShapeProto *shape, Error *error) {
  if (shape && shape->unknown_rank) return json_null();
  json_t *array = json_array();
  for (size_t i = 0; shape && i < shape->n_dim; i++) {
    if (json_push(array, json_integer(shape->dim[i]->size), error)) continue;
    json_decref(array);
    return NULL;
  }
  return array;
}
