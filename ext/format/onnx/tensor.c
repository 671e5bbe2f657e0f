#include "format/onnx/tensor.h"

#include <errno.h>

#include "read/piece.h"

enum { RAW_FIELD = 9, LOCATION_EXTERNAL = 1 };

// By DataType, which counts from 1.
// clang-format off
static const DtypeId types[] = {
    FLOAT32, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL, FLOAT16, FLOAT64, UINT32,
    UINT64, COMPLEX64, COMPLEX128, BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ, FLOAT8_E5M2,
    FLOAT8_E5M2FNUZ, UINT4, INT4, FLOAT4_E2M1FN, FLOAT8_E8M0FNU, UINT2, INT2,
};
// clang-format on

static Tensor *add_described(OnnxFile *onnx, Text name, int type, const int64_t *dims, size_t rank,
                             Error *error) {
  const Dtype *dtype = type >= 1 && type <= (int)COUNT(types)
                           ? DTYPE(types[type - 1])
                           : dtype_unknown_number(&onnx->checkpoint->arena, type, error);
  if (!dtype || !rank_allowed(rank, error)) return NULL;
  return checkpoint_add_tensor(onnx->checkpoint, name, dtype, (Shape){(int)rank, dims}, error);
}

static const char *typed_field(const Dtype *dtype) {
  const Dtype *scalar = dtype->part ? dtype->part : dtype;
  if (scalar == DTYPE(FLOAT32)) return "float_data";
  if (scalar == DTYPE(FLOAT64)) return "double_data";
  if (dtype == DTYPE(UINT32) || dtype == DTYPE(UINT64)) return "uint64_data";
  return dtype == DTYPE(STRING)  ? "string_data"
         : dtype == DTYPE(INT64) ? "int64_data"
                                 : "int32_data";
}

static bool locate_values(Tensor *tensor, Piece *piece, Error *error) {
  FieldUse raw;
  if (!piece_find_field(piece, RAW_FIELD, &raw, error)) return false;
  if (raw.count && tensor->dtype->kind != KIND_STRING) return piece_use_payload(piece, &raw), true;
  const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
      &onnx__tensor_proto__descriptor, typed_field(tensor->dtype));
  return piece_use_field(piece, field->id, field_wire_type(field), error);
}

// A link must not lead out either, except into the cache that the model itself is a link into.
static bool check_links(Snapshot *snapshot, const char *model, const char *folder, const char *path,
                        Error *error) {
  // That it is missing is reported when it is read.
  if (snapshot_status(snapshot, path).system_error == ENOENT) return true;
  const char *real_path = snapshot_resolve(snapshot, path, error);
  if (!real_path) return false;
  const char *real_folder = snapshot_resolve(snapshot, folder, error);
  if (!real_folder) return false;
  if (path_is_within(text_of(real_path), text_of(real_folder))) return true;
  const char *real_model = snapshot_resolve(snapshot, model, error);
  if (!real_model) return false;
  return text_equal(path_folder(text_of(real_path)), path_folder(text_of(real_model))) ||
         malformed(error, "its external data is a link that leads outside the model's folder");
}

static File *external_file(OnnxFile *onnx, Text location, Error *error) {
  Checkpoint *checkpoint = onnx->checkpoint;
  const NameEntry *known = name_index_find(&onnx->locations, location);
  if (known) return checkpoint->files.items[known->value];
  const char *model = onnx->extent->file->path;
  if (!model)
    return misuse(error, "its data is in another file, which a BLOB never leads to"), NULL;
  if (!path_stays_inside(location))
    return malformed(error, "its external data lies outside the model's folder"), NULL;
  const char *folder = path_with(&onnx->scratch, path_folder(text_of(model)), "", error);
  const char *path = folder ? path_join(&onnx->scratch, text_of(folder), location, error) : NULL;
  File *file = path && check_links(checkpoint->snapshot, model, folder, path, error)
                   ? checkpoint_add_file(checkpoint, path, error)
                   : NULL;
  checkpoint->n_shards = checkpoint->files.count;
  return file && name_index_add(&onnx->locations, &onnx->scratch, location,
                                checkpoint->files.count - 1, error)
             ? file
             : NULL;
}

static bool is_packed(const Dtype *dtype) {
  return dtype_is_number(dtype) && dtype->bits < 8 && dtype->kind != KIND_BOOL;
}

static bool add_external(OnnxFile *onnx, Tensor *tensor, const Onnx__TensorProto *proto,
                         Error *error) {
  Text location = TEXT("");
  uint64_t offset = 0, size = UNKNOWN_SIZE;
  for (size_t i = 0; i < proto->n_external_data; i++) {
    Text key = bytes_text(proto->external_data[i]->key),
         value = bytes_text(proto->external_data[i]->value);
    uint64_t *number = text_is(key, "offset") ? &offset : text_is(key, "length") ? &size : NULL;
    if (text_is(key, "location")) location = value;
    if (number && (!text_take_number(&value, number) || value.size))
      return malformed(error, "its external data's offset or length is not a number");
  }
  if (tensor->dtype->kind == KIND_STRING) return malformed(error, "strings can't be external data");
  File *file = external_file(onnx, location, error);
  if (!file) return false;
  if (size == UNKNOWN_SIZE)
    size = !dtype_is_number(tensor->dtype) ? file->size - min_u64(offset, file->size)
           : is_packed(tensor->dtype)      ? divide_up(tensor->elements * tensor->dtype->bits, 8)
                                           : tensor->bytes;
  return tensor_add_range(tensor, file, offset, size, error);
}

bool onnx_add_tensor(OnnxFile *onnx, Text name, const Onnx__TensorProto *proto, Error *error) {
  Tensor *tensor = add_described(onnx, name, proto->data_type, proto->dims, proto->n_dims, error);
  if (!tensor) return false;
  tensor->is_undecoded = proto->segment;
  if (proto->data_location == LOCATION_EXTERNAL) {
    if (!add_external(onnx, tensor, proto, error)) return tensor_lose_pieces(tensor, error);
  } else {
    if (!tensor_add_message(tensor, onnx->extent, proto->span, proto->n_span, error)) return false;
    if (tensor_has_values(tensor)) tensor->pieces->locate = locate_values;
  }
  tensor->pieces->encoding.is_packed = is_packed(tensor->dtype);
  if (!tensor_has_values(tensor)) tensor->bytes = tensor->pieces->size;
  return true;
}

bool onnx_add_sparse(OnnxFile *onnx, Text name, const Onnx__SparseTensorProto *proto,
                     Error *error) {
  if (!proto->values) return malformed(error, "a sparse tensor has no values");
  Tensor *tensor =
      add_described(onnx, name, proto->values->data_type, proto->dims, proto->n_dims, error);
  if (!tensor) return false;
  tensor->is_undecoded = true;
  tensor->bytes = UNKNOWN_SIZE;
  return tensor_add_message(tensor, onnx->extent, proto->span, proto->n_span, error);
}

static const struct {
  const char *name;
  DtypeId dtype;
  uint8_t field, wire_type, rank;
} plain_values[] = {
    {"value_float", FLOAT32, 2, WIRE_FIXED32, 0}, {"value_floats", FLOAT32, 7, WIRE_FIXED32, 1},
    {"value_int", INT64, 3, WIRE_VARINT, 0},      {"value_ints", INT64, 8, WIRE_VARINT, 1},
    {"value_string", STRING, 4, WIRE_BYTES, 0},   {"value_strings", STRING, 9, WIRE_BYTES, 1},
};

bool onnx_add_constant(OnnxFile *onnx, Text name, const Onnx__AttributeProto *attribute,
                       Error *error) {
  if (attribute->t) return onnx_add_tensor(onnx, name, attribute->t, error);
  if (attribute->sparse_tensor) return onnx_add_sparse(onnx, name, attribute->sparse_tensor, error);
  // In a function, the value may be left to the caller.
  for (size_t i = 0; i < COUNT(plain_values) && !attribute->ref_attr_name.len; i++) {
    if (!text_is(bytes_text(attribute->name), plain_values[i].name)) continue;
    Piece piece = {.extent = onnx->extent,
                   .encoding.kind = ENCODING_FIELD,
                   .encoding.field = plain_values[i].field,
                   .encoding.wire_type = plain_values[i].wire_type,
                   .region.whole_axes = UINT64_MAX,
                   .encoding.fills = true};
    uint64_t count;
    if (!message_span(attribute->span, attribute->n_span, &piece.offset, &piece.size, error) ||
        !values_index(&(Tensor){.owner = onnx->checkpoint}, &piece, &count, error))
      return false;
    Shape shape = {plain_values[i].rank, &(int64_t){(int64_t)count}};
    Tensor *tensor =
        checkpoint_add_tensor(onnx->checkpoint, name, DTYPE(plain_values[i].dtype), shape, error);
    if (!tensor || !tensor_add_piece(tensor, NULL, error)) return false;
    piece.region.dims = tensor->shape.dims;
    *tensor->pieces = piece;
  }
  return true;
}
