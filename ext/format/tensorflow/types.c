#include "format/tensorflow/types.h"

// TF1 gives a reference to a type that type's number, plus this.
enum { REFERENCE_OFFSET = 100 };

// In the order of their numbers, with no gaps.
static const TfType types[] = {
    {DTYPE(FLOAT32), 1, TENSOR_FLOAT, true},
    {DTYPE(FLOAT64), 2, TENSOR_DOUBLE, true},
    {DTYPE(INT32), 3, TENSOR_INT, true},
    {DTYPE(UINT8), 4, TENSOR_INT, true},
    {DTYPE(INT16), 5, TENSOR_INT, true},
    {DTYPE(INT8), 6, TENSOR_INT, true},
    {DTYPE(STRING), 7, TENSOR_STRING, true},
    {DTYPE(COMPLEX64), 8, TENSOR_SCOMPLEX, true},
    {DTYPE(INT64), 9, TENSOR_INT64, true},
    {DTYPE(BOOL), 10, TENSOR_BOOL, true},
    {DTYPE(QINT8), 11, TENSOR_INT, true},
    {DTYPE(QUINT8), 12, TENSOR_INT, true},
    {DTYPE(QINT32), 13, TENSOR_INT, true},
    {DTYPE(BFLOAT16), 14, TENSOR_HALF, false},
    {DTYPE(QINT16), 15, TENSOR_INT, false},
    {DTYPE(QUINT16), 16, TENSOR_INT, false},
    {DTYPE(UINT16), 17, TENSOR_INT, true},
    {DTYPE(COMPLEX128), 18, TENSOR_DCOMPLEX, true},
    {DTYPE(FLOAT16), 19, TENSOR_HALF, true},
    {DTYPE(RESOURCE), 20, TENSOR_RESOURCE, false},
    {DTYPE(VARIANT), 21, TENSOR_VARIANT, false},
    {DTYPE(UINT32), 22, TENSOR_UINT32, false},
    {DTYPE(UINT64), 23, TENSOR_UINT64, false},
    {DTYPE(FLOAT8_E5M2), 24, TENSOR_FLOAT8, false},
    {DTYPE(FLOAT8_E4M3FN), 25, TENSOR_FLOAT8, false},
    {DTYPE(FLOAT8_E4M3FNUZ), 26, TENSOR_FLOAT8, false},
    {DTYPE(FLOAT8_E4M3B11FNUZ), 27, TENSOR_FLOAT8, false},
    {DTYPE(FLOAT8_E5M2FNUZ), 28, TENSOR_FLOAT8, false},
    {DTYPE(INT4), 29, TENSOR_INT, false},
    {DTYPE(UINT4), 30, TENSOR_INT, false},
    {DTYPE(INT2), 31, TENSOR_INT, false},
    {DTYPE(UINT2), 32, TENSOR_INT, false},
    {DTYPE(FLOAT4_E2M1FN), 33, TENSOR_FLOAT8, false},
    {DTYPE(FLOAT8_E8M0FNU), 34, TENSOR_FLOAT8, false},
};

const TfType *tf_type_of(const Dtype *dtype) {
  for (size_t i = 0; i < COUNT(types); i++)
    if (types[i].dtype == dtype) return &types[i];
  return NULL;
}

bool tf_parses(const Dtype *dtype) {
  const TfType *type = tf_type_of(dtype);
  // It numbers the floats that have no negative zero, but doesn't parse them.
  return type && type->number <= TF__DATA_TYPE__DT_UINT4 &&
         dtype->specials != SPECIALS_NEGATIVE_NAN;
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
  if (!type || !tf_shape(shape, &dims, error)) {
    error_blame(error, checkpoint->name, name);
    return NULL;
  }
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

  int64_t *start = NEW(&tensor->owner->arena, int64_t, 2 * rank, error);
  if (!start) return false;
  int64_t *dims = start + rank;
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

// Keys are in a code whose bytes sort as its values do.

// The fewest big-endian bytes that hold seven bits each; the top bits, flipped, count the bytes.
static void add_ordered_number(Buffer *key, int64_t value) {
  enum { MOST_BYTES = 10 };
  uint64_t magnitude = value < 0 ? ~(uint64_t)value : (uint64_t)value;
  int size = 1;
  while (size < MOST_BYTES && magnitude >> (7 * size - 1)) size++;
  int bits_to_flip = size;
  for (int i = size - 1; i >= 0; i--) {
    int shift = i < 8 ? 8 * i : 63; // bytes beyond the eighth repeat the sign
    int n_flipped = bits_to_flip < 8 ? bits_to_flip : 8;
    buffer_add_byte(key, (uint8_t)(value >> shift) ^ (uint8_t)(0xff00 >> n_flipped));
    bits_to_flip -= n_flipped;
  }
}

// The bytes 0 and 255 are followed by their complements, so that 0, 1 can mark the end.
static void add_ordered_text(Buffer *key, Text text) {
  for (size_t i = 0; i < text.size; i++) {
    uint8_t byte = (uint8_t)text.data[i];
    buffer_add_byte(key, byte);
    if (byte == 0 || byte == 0xff) buffer_add_byte(key, byte ^ 0xff);
  }
  buffer_add(key, "\0\1", 2);
}

// The count of its bytes, and then those. Zero has none.
static void add_ordered_byte(Buffer *key, uint8_t value) {
  buffer_add_byte(key, value ? 1 : 0);
  if (value) buffer_add_byte(key, value);
}

void tf_slice_key(Buffer *key, Text name, int rank, const Piece *piece) {
  add_ordered_byte(key, 0);
  add_ordered_text(key, name);
  add_ordered_byte(key, (uint8_t)rank);
  for (int axis = 0; axis < rank; axis++) {
    bool is_whole = piece->region.whole_axes >> axis & 1;
    add_ordered_number(key, piece_start(piece, axis));
    add_ordered_number(key, is_whole ? -1 : piece->region.dims[axis]);
  }
}

bool tf_keep_slice_key(Arena *arena, const Tensor *tensor, const Piece *piece, Text *key,
                       Error *error) {
  Buffer built = {0};
  tf_slice_key(&built, tensor->name, tensor->shape.rank, piece);
  bool ok = buffer_ok(&built, error) && arena_text(arena, buffer_text(&built), key, error);
  buffer_free(&built);
  return ok;
}

Tf__TensorShapeProto *tf_shape_message(Arena *arena, Shape shape, Error *error) {
  Tf__TensorShapeProto *message = message_new(arena, &tf__tensor_shape_proto__descriptor, error);
  if (!message) return NULL;
  message->dim =
      message_list(arena, &tf__tensor_shape_proto__dim__descriptor, (size_t)shape.rank, error);
  if (!message->dim) return NULL;
  for (int axis = 0; axis < shape.rank; axis++)
    message->dim[message->n_dim++]->size = shape.dims[axis];
  return message;
}

Tf__TensorSliceProto *tf_slice_message(Arena *arena, int rank, const Piece *piece, Error *error) {
  Tf__TensorSliceProto *message = message_new(arena, &tf__tensor_slice_proto__descriptor, error);
  if (!message) return NULL;
  message->extent =
      message_list(arena, &tf__tensor_slice_proto__extent__descriptor, (size_t)rank, error);
  if (!message->extent) return NULL;
  for (int axis = 0; axis < rank; axis++) {
    Tf__TensorSliceProto__Extent *extent = message->extent[message->n_extent++];
    if (piece->region.whole_axes >> axis & 1) continue;
    extent->start = piece_start(piece, axis);
    extent->has_length_case = TF__TENSOR_SLICE_PROTO__EXTENT__HAS_LENGTH_LENGTH;
    extent->length = piece->region.dims[axis];
  }
  return message;
}

bool tf_put_text(Json *object, const char *key, ProtobufCBinaryData text, Error *error) {
  return json_put(object, key, json_string(bytes_text(text)), error);
}

bool tf_put_versions(Json *object, const Tf__VersionDef *versions, Error *error) {
  Json *child = json_put(object, "versions", json_object(), error);
  if (!child || !json_put(child, "producer", json_integer(versions->producer), error)) return false;
  return json_put(child, "min_consumer", json_integer(versions->min_consumer), error);
}

bool tf_put_dtype(Json *object, int number, Arena *arena, Error *error) {
  const Dtype *dtype = tf_dtype(arena, number, error);
  return dtype && json_put(object, "dtype", json_string(text_of(dtype->name)), error);
}

bool tf_put_shape(Json *object, const Tf__TensorShapeProto *shape, Error *error) {
  if (shape && shape->unknown_rank) return json_put(object, "shape", json_null(), error);
  Json *dims = json_put(object, "shape", json_array(), error);
  if (!dims) return false;
  for (size_t i = 0; shape && i < shape->n_dim; i++)
    if (!json_push(dims, json_integer(shape->dim[i]->size), error)) return false;
  return true;
}
