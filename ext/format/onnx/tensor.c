#include "format/onnx/tensor.h"

#include <errno.h>

#include "container/range.h"

enum { LOCATION_EXTERNAL = 1 };

// By DataType, which counts from 1.
// clang-format off
static const DtypeId types[] = {
    FLOAT32, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL, FLOAT16, FLOAT64, UINT32,
    UINT64, COMPLEX64, COMPLEX128, BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ, FLOAT8_E5M2,
    FLOAT8_E5M2FNUZ, UINT4, INT4, FLOAT4_E2M1FN, FLOAT8_E8M0FNU, UINT2, INT2,
};
// clang-format on

// The types after those. A tensor of them may end in the middle of a byte, and is only listed.
static const Dtype six_bit_types[] = {
    {.name = "float6_e2m3fn", .kind = KIND_OPAQUE, .block = 1},
    {.name = "float6_e3m2fn", .kind = KIND_OPAQUE, .block = 1},
};

static const Dtype *dtype_of(Arena *arena, int type, Error *error) {
  if (type >= 1 && type <= (int)COUNT(types)) return DTYPE(types[type - 1]);
  size_t later = (size_t)type - COUNT(types) - 1;
  if (later < COUNT(six_bit_types)) return &six_bit_types[later];
  return dtype_unknown_number(arena, type, error);
}

static Tensor *add_described(OnnxFile *onnx, Text name, int type, const int64_t *dims, size_t rank,
                             Error *error) {
  const Dtype *dtype = dtype_of(&onnx->checkpoint->arena, type, error);
  if (!dtype || !rank_allowed(rank, error)) return NULL;
  return checkpoint_add_tensor(onnx->checkpoint, name, dtype, (Shape){(int)rank, dims}, error);
}

// The field that holds the values if they are not raw.
static uint32_t typed_field(const Dtype *dtype) {
  const Dtype *scalar = dtype->part ? dtype->part : dtype;
  if (scalar == DTYPE(FLOAT32)) return ONNX_FLOAT_DATA;
  if (scalar == DTYPE(FLOAT64)) return ONNX_DOUBLE_DATA;
  if (dtype == DTYPE(UINT32) || dtype == DTYPE(UINT64)) return ONNX_UINT64_DATA;
  if (dtype == DTYPE(INT64)) return ONNX_INT64_DATA;
  if (dtype == DTYPE(STRING)) return ONNX_STRING_DATA;
  return ONNX_INT32_DATA;
}

uint32_t onnx_typed_field(int type) {
  bool is_decoded = type >= 1 && type <= (int)COUNT(types);
  return is_decoded ? typed_field(DTYPE(types[type - 1])) : ONNX_INT32_DATA;
}

static bool locate_values(Tensor *tensor, Piece *piece, Error *error) {
  FieldUse raw;
  if (!piece_find_field(piece, ONNX_RAW_DATA, &raw, error)) return false;
  if (raw.count && tensor->dtype->kind != KIND_STRING) {
    piece_use_payload(piece, &raw);
    return true;
  }
  const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(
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
  if (text_equal(path_folder(text_of(real_path)), path_folder(text_of(real_model)))) return true;
  return malformed(error, "its external data is a link that leads outside the model's folder");
}

static bool add_external_file(OnnxFile *onnx, Text location, Error *error) {
  Checkpoint *checkpoint = onnx->checkpoint;
  Text model = range_path(onnx->range);
  if (!onnx->range->file->path)
    return misuse(error, "its data is in another file, which a BLOB never leads to");
  if (!model.data)
    return fail(error, FAULT_UNSUPPORTED,
                "its data is in another file, which a model inside an archive never leads to");
  if (!path_stays_inside(location))
    return malformed(error, "its external data lies outside the model's folder");
  const char *folder = path_with(&onnx->scratch, path_folder(model), "", error);
  if (!folder) return false;
  const char *path = path_join(&onnx->scratch, text_of(folder), location, error);
  if (!path || !check_links(checkpoint->snapshot, model.data, folder, path, error)) return false;
  if (!checkpoint_add_file(checkpoint, path, error)) return false;
  checkpoint->n_shards = checkpoint->files.count;
  return name_index_add(&onnx->locations, &onnx->scratch, location, checkpoint->files.count - 1,
                        error);
}

static File *external_file(OnnxFile *onnx, Text location, Error *error) {
  bool is_known = name_index_find(&onnx->locations, location) != NULL;
  if (!is_known && !add_external_file(onnx, location, error)) return NULL;
  return onnx->checkpoint->files.items[name_index_find(&onnx->locations, location)->value];
}

static bool is_packed(const Dtype *dtype) {
  return dtype_is_number(dtype) && dtype->bits < 8 && dtype->kind != KIND_BOOL;
}

// For external data whose length is not given.
static uint64_t implied_size(const Tensor *tensor, const File *file, uint64_t offset) {
  if (!dtype_is_number(tensor->dtype)) return file->size - min_u64(offset, file->size);
  if (is_packed(tensor->dtype)) return divide_up(tensor->elements * tensor->dtype->bits, 8);
  return tensor->bytes;
}

static bool read_external_number(Text text, uint64_t *number, Error *error) {
  if (text_take_number(&text, number) && text.size == 0) return true;
  return malformed(error, "its external data's offset or length is not a number");
}

static bool add_external(OnnxFile *onnx, Tensor *tensor, const Onnx__TensorProto *proto,
                         Error *error) {
  Text location = TEXT("");
  uint64_t offset = 0, size = UNKNOWN_SIZE;
  for (size_t i = 0; i < proto->n_external_data; i++) {
    Text key = bytes_text(proto->external_data[i]->key);
    Text value = bytes_text(proto->external_data[i]->value);
    if (text_is(key, "location")) location = value;
    if (text_is(key, "offset") && !read_external_number(value, &offset, error)) return false;
    if (text_is(key, "length") && !read_external_number(value, &size, error)) return false;
  }
  if (tensor->dtype->kind == KIND_STRING) return malformed(error, "strings can't be external data");
  File *file = external_file(onnx, location, error);
  if (!file) return false;
  if (size == UNKNOWN_SIZE) size = implied_size(tensor, file, offset);
  return tensor_add_range(tensor, file, offset, size, error);
}

bool onnx_add_tensor(OnnxFile *onnx, Text name, const Onnx__TensorProto *proto, Error *error) {
  Tensor *tensor = add_described(onnx, name, proto->data_type, proto->dims, proto->n_dims, error);
  if (!tensor) return false;
  tensor->is_undecoded = proto->segment != NULL;
  if (proto->data_location == LOCATION_EXTERNAL) {
    if (!add_external(onnx, tensor, proto, error)) return tensor_lose_pieces(tensor, error);
  } else {
    if (!tensor_add_message(tensor, onnx->range, proto->span, proto->n_span, error)) return false;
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
  return tensor_add_message(tensor, onnx->range, proto->span, proto->n_span, error);
}
