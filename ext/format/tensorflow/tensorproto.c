#include "format/tensorflow/tensorproto.h"

#include "container/prototext.h"
#include "format/proto_values.h"

bool tensorproto_use_typed_field(const Tensor *tensor, Piece *piece, Error *error) {
  if (!tensor_has_values(tensor)) return true;
  const TfType *type = tf_type_of(tensor->dtype);
  uint32_t field = type->field;
  FieldUse use;
  // This one field holds plain bytes.
  if (field == TENSOR_FLOAT8) {
    if (!piece_find_field(piece, TENSOR_INT, &use, error)) return false;
    if (use.count)
      return fail(error, FAULT_UNSUPPORTED, "its values are in int_val, and not in float8_val");
    if (!piece_find_field(piece, field, &use, error)) return false;
    piece_use_payload(piece, &use);
    return true;
  }
  if (tensor->dtype == DTYPE(BFLOAT16)) {
    if (!piece_find_field(piece, field, &use, error)) return false;
    if (use.count == 0) field = TENSOR_INT; // where early releases put them
  }
  return piece_use_field(piece, field, tf_wire_type(type), error);
}

static bool locate_values(Tensor *tensor, Piece *piece, Error *error) {
  FieldUse content;
  if (!piece_find_field(piece, TENSOR_CONTENT, &content, error)) return false;
  if (content.size == 0 || tensor->elements == 0) {
    piece->encoding.fills = true;
    return tensorproto_use_typed_field(tensor, piece, error);
  }
  piece_use_payload(piece, &content);
  if (tensor->dtype->kind == KIND_STRING) piece->encoding.kind = ENCODING_STRINGS;
  return true;
}

Tensor *tensorproto_add(Checkpoint *checkpoint, Text name, const Tf__TensorProto *proto,
                        Extent *extent, Error *error) {
  Tensor *tensor = tf_add_tensor(checkpoint, name, proto->dtype, proto->tensor_shape, error);
  if (!tensor) return NULL;
  Piece *piece = tensor_add_message(tensor, extent, proto->span, proto->n_span, error);
  if (!piece) return NULL;
  if (tensor_has_values(tensor)) {
    piece->locate = locate_values;
  } else {
    tensor->bytes = piece->size;
    tensor->stored_form = "TensorProto";
  }
  return tensor;
}

bool tensorproto_add_head(Buffer *out, const Tensor *tensor, uint64_t size, Error *error) {
  Arena arena = {0};
  Tf__TensorProto proto = TF__TENSOR_PROTO__INIT;
  proto.dtype = tf_type_of(tensor->dtype)->number;
  proto.tensor_shape = tf_shape_message(&arena, tensor->shape, error);
  if (proto.tensor_shape) message_pack(out, &proto);
  if (size) wire_add(out, (WireField){TENSOR_CONTENT, WIRE_BYTES, size});
  arena_free(&arena);
  return proto.tensor_shape && buffer_ok(out, error);
}

static Match probe(const Probe *probe) {
  // The tags of a dtype, a name, and a shape or a named tensor.
  bool is_possible = strchr("\x08\x0a\x12", probe->head.data[0]) ||
                     prototext_may_start(probe->head, &tf__tensor_proto__descriptor);
  return is_possible ? MATCH_POSSIBLE : MATCH_NO;
}

static bool has_fields_of_tensor(const WireSurvey *tensor) {
  uint64_t fields = tensor->varints | tensor->payloads | tensor->others;
  if (fields & ~FIELDS(TENSOR_DTYPE, TENSOR_LAST_FIELD)) return false;
  if (!(tensor->varints & FIELD(TENSOR_DTYPE))) return false;
  if (tensor->varints & FIELD(TENSOR_SHAPE)) return false;
  // An ONNX model that was refused gets this far, but has what look like two kinds of values.
  return __builtin_popcountll(fields & FIELDS(TENSOR_FLOAT, TENSOR_LAST_FIELD)) <= 1;
}

// That protobuf-c would take it proves little, so every field must be one that TensorFlow has.
static bool check_is_tensor(Extent *extent, const WireSurvey *tensor, Error *error) {
  WireSurvey shape, dim;
  if (!wire_survey_within(extent, tensor, TENSOR_SHAPE, &shape, error) ||
      !wire_survey_within(extent, &shape, SHAPE_DIM, &dim, error))
    return decline_if_unparsed(error);
  bool has_sound_shape =
      survey_within_fields(&shape, FIELD(SHAPE_UNKNOWN_RANK), FIELD(SHAPE_DIM)) &&
      survey_within_fields(&dim, FIELD(DIM_SIZE), FIELD(DIM_NAME));
  if (has_sound_shape && has_fields_of_tensor(tensor)) return true;
  return decline(error, "it is not a TensorProto");
}

static bool add_only_tensor(Checkpoint *checkpoint, Extent *extent, bool is_named, Arena *scratch,
                            Error *error) {
  static const LeftInFile left[] = {TENSOR_PROTO_VALUES, {0}};
  if (is_named) {
    const Tf__NamedTensorProto *named =
        message_load(extent, &tf__named_tensor_proto__descriptor, left, scratch, error);
    return named &&
           tensorproto_add(checkpoint, bytes_text(named->name), named->tensor, extent, error);
  }
  const Tf__TensorProto *proto =
      message_load(extent, &tf__tensor_proto__descriptor, left, scratch, error);
  return proto && tensorproto_add(checkpoint, TEXT(""), proto, extent, error);
}

static bool open_tensorproto(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Extent *extent = protobuf_extent(checkpoint, whole->file, &tf__tensor_proto__descriptor, error);
  if (!extent) return false;
  WireSurvey top;
  if (!wire_survey(extent, 0, extent->size, &top, error)) {
    // One that is cut short after a sound dtype and shape is reported as such.
    bool is_cut_after_shape = error->fault == FAULT_TRUNCATED && top.first[TENSOR_SHAPE].end;
    if (!is_cut_after_shape) return decline_if_unparsed(error);
  }
  bool is_named =
      survey_within_fields(&top, 0, FIELD(NAMED_TENSOR_NAME) | FIELD(NAMED_TENSOR_TENSOR));
  WireSurvey tensor = top;
  if (is_named && !wire_survey_within(extent, &top, NAMED_TENSOR_TENSOR, &tensor, error))
    return decline_if_unparsed(error);
  if (!check_is_tensor(extent, &tensor, error)) return false;

  Arena scratch = message_arena();
  bool ok = add_only_tensor(checkpoint, extent, is_named, &scratch, error);
  arena_free(&scratch);
  return ok;
}

const Format tensorproto_format = {
    .name = "tensorproto",
    .needs_no_weights = true,
    .is_auxiliary = true,
    .probe = probe,
    .open = open_tensorproto,
};
