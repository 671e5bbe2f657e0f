#include "format/onnx/attribute.h"

#include "read/piece.h"

// A value that is no TensorProto, but a field of the AttributeProto itself.
typedef struct {
  const char *in_constant; // the attribute's name in a Constant node
  DtypeId dtype;
  uint8_t type; // an AttributeType
  uint8_t rank, field, wire_type;
} PlainValue;

static const PlainValue plain_values[] = {
    {"value_float", FLOAT32, .type = 1, .rank = 0, .field = 2, .wire_type = WIRE_FIXED32},
    {"value_int", INT64, .type = 2, .rank = 0, .field = 3, .wire_type = WIRE_VARINT},
    {"value_string", STRING, .type = 3, .rank = 0, .field = 4, .wire_type = WIRE_BYTES},
    {"value_floats", FLOAT32, .type = 6, .rank = 1, .field = 7, .wire_type = WIRE_FIXED32},
    {"value_ints", INT64, .type = 7, .rank = 1, .field = 8, .wire_type = WIRE_VARINT},
    {"value_strings", STRING, .type = 8, .rank = 1, .field = 9, .wire_type = WIRE_BYTES},
};

// NULL if it is none. Where a writer has left out the type, a Constant's attribute still tells it.
static const PlainValue *plain_value_of(const Onnx__AttributeProto *attribute) {
  for (const PlainValue *plain = plain_values; plain < plain_values + COUNT(plain_values);
       plain++) {
    if (attribute->type == plain->type) return plain;
    if (!attribute->type && text_is(bytes_text(attribute->name), plain->in_constant)) return plain;
  }
  return NULL;
}

// No shape is recorded, so the values are counted before there is a tensor.
static bool add_plain_value(OnnxFile *onnx, Text name, const Onnx__AttributeProto *attribute,
                            const PlainValue *plain, Error *error) {
  Piece piece = {
      .extent = onnx->range,
      .region.whole_axes = UINT64_MAX,
      .encoding = {.kind = ENCODING_FIELD,
                   .field = plain->field,
                   .wire_type = plain->wire_type,
                   .fills = true},
  };
  if (!message_span(attribute->span, attribute->n_span, &piece.offset, &piece.size, error))
    return false;
  uint64_t count;
  if (!values_index(&(Tensor){.owner = onnx->checkpoint}, &piece, &count, error)) return false;
  Shape shape = {plain->rank, &(int64_t){(int64_t)count}};
  Tensor *tensor = checkpoint_add_tensor(onnx->checkpoint, name, DTYPE(plain->dtype), shape, error);
  if (!tensor || !tensor_add_piece(tensor, NULL, error)) return false;
  piece.region.dims = tensor->shape.dims;
  *tensor->pieces = piece;
  return true;
}

static bool add_several(OnnxFile *onnx, Text name, const Onnx__AttributeProto *attribute,
                        Error *error) {
  size_t n_dense = attribute->n_tensors;
  for (size_t i = 0; i < n_dense + attribute->n_sparse_tensors; i++) {
    Text own =
        text_of(arena_printf(&onnx->scratch, error, "%.*s/%zu", (int)name.size, name.data, i));
    if (!own.data) return false;
    bool ok = i < n_dense
                  ? onnx_add_tensor(onnx, own, attribute->tensors[i], error)
                  : onnx_add_sparse(onnx, own, attribute->sparse_tensors[i - n_dense], error);
    if (!ok) return false;
  }
  return true;
}

bool onnx_add_attribute(OnnxFile *onnx, Text name, const Onnx__AttributeProto *attribute,
                        unsigned kinds, Error *error) {
  if (attribute->ref_attr_name.len) return true; // a function leaves the value to its caller
  const PlainValue *plain = plain_value_of(attribute);
  if (plain) {
    if (kinds & ONLY_FLOATS && plain->dtype != FLOAT32) return true;
    unsigned kind = plain->rank ? VALUE_LIST : VALUE_SINGLE;
    return !(kinds & kind) || add_plain_value(onnx, name, attribute, plain, error);
  }
  if (!(kinds & VALUE_TENSOR)) return true;
  if (attribute->t) return onnx_add_tensor(onnx, name, attribute->t, error);
  if (attribute->sparse_tensor) return onnx_add_sparse(onnx, name, attribute->sparse_tensor, error);
  return add_several(onnx, name, attribute, error);
}
