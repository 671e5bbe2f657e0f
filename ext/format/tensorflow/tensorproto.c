#include "format/tensorflow/tensorproto.h"

#include "container/prototext.h"
#include "format/proto_values.h"

enum { CONTENT_FIELD = 4, INT_FIELD = 7, FLOAT8_FIELD = 18 };

bool tensorproto_use_typed_field(const Tensor *tensor, Piece *piece, Error *error) {
  const TfType *type = tf_type_of(tensor->dtype);
  if (!tensor_has_values(tensor)) return true;
  uint32_t field = type->field;
  FieldUse use;
  if (field == FLOAT8_FIELD || tensor->dtype == DTYPE(BFLOAT16)) {
    if (!piece_find_field(piece, field, &use, error)) return false;
    if (field == FLOAT8_FIELD) return piece_use_payload(piece, &use), true;
    if (use.count == 0) field = INT_FIELD; // where early releases put bfloat16
  }
  return piece_use_field(piece, field, tf_wire_type(type), error);
}

static bool locate_values(Tensor *tensor, Piece *piece, Error *error) {
  FieldUse content;
  if (!piece_find_field(piece, CONTENT_FIELD, &content, error)) return false;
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
  Piece *piece =
      tensor ? tensor_add_message(tensor, extent, proto->span, proto->n_span, error) : NULL;
  if (!piece) return NULL;
  if (tensor_has_values(tensor))
    piece->locate = locate_values;
  else
    tensor->bytes = piece->size;
  return tensor;
}

bool tensorproto_add_head(Buffer *out, const Tensor *tensor, uint64_t size, Error *error) {
  Arena arena = {0};
  Tf__TensorProto proto = TF__TENSOR_PROTO__INIT;
  proto.dtype = tf_type_of(tensor->dtype)->number;
  proto.tensor_shape = tf_shape_message(&arena, tensor->shape, error);
  if (proto.tensor_shape) message_pack(out, &proto);
  if (size) wire_add(out, (WireField){CONTENT_FIELD, WIRE_BYTES, size});
  arena_free(&arena);
  return proto.tensor_shape && buffer_ok(out, error);
}

static Match probe(const Probe *probe) {
  bool is_possible = strchr("\x08\x0a\x12", probe->head.data[0]) ||
                     prototext_starts(probe->head, &tf__tensor_proto__descriptor);
  return is_possible ? MATCH_POSSIBLE : MATCH_NO;
}

// That protobuf-c would take it proves little, so every field must be one that TensorFlow has.
static bool check_is_tensor(Extent *extent, const WireSurvey *tensor, Error *error) {
  WireSurvey shape, dim;
  if (!wire_survey_within(extent, tensor, 2, &shape, error) ||
      !wire_survey_within(extent, &shape, 2, &dim, error))
    return decline_if_unparsed(error);
  uint64_t fields = tensor->varints | tensor->payloads | tensor->others;
  // An ONNX model that was refused has a varint 1 too, and what look like two kinds of values.
  return (__builtin_popcountll(fields & ~(FIELD(CONTENT_FIELD + 1) - 1)) <= 1 &&
          tensor->varints & FIELD(1) && !(tensor->varints & FIELD(2)) &&
          !(fields & ~(FIELD(19) - FIELD(1))) && survey_within_fields(&shape, FIELD(3), FIELD(2)) &&
          survey_within_fields(&dim, FIELD(1), FIELD(2))) ||
         decline(error, "it is not a TensorProto");
}

static bool add_only_tensor(Checkpoint *checkpoint, Extent *extent, bool is_named, Error *error) {
  static const LeftInFile left[] = {TENSOR_PROTO_VALUES, {0}};
  Arena scratch = message_arena();
  const void *message = message_load(
      extent, is_named ? &tf__named_tensor_proto__descriptor : &tf__tensor_proto__descriptor, left,
      &scratch, error);
  const Tf__NamedTensorProto *named = message;
  bool ok = message && tensorproto_add(checkpoint, is_named ? bytes_text(named->name) : TEXT(""),
                                       is_named ? named->tensor : message, extent, error);
  arena_free(&scratch);
  return ok;
}

static bool open_tensorproto(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  Extent *extent = protobuf_extent(checkpoint, file, &tf__tensor_proto__descriptor, error);
  if (!extent) return false;
  WireSurvey top, inner;
  bool is_whole = wire_survey(extent, 0, extent->size, &top, error);
  // One that is cut short after a sound dtype and shape is reported as such.
  if (!is_whole && (error->fault != FAULT_TRUNCATED || !top.first[2].end))
    return decline_if_unparsed(error);
  bool is_named = survey_within_fields(&top, 0, FIELD(1) | FIELD(2));
  if (is_named && !wire_survey_within(extent, &top, 2, &inner, error))
    return decline_if_unparsed(error);
  return check_is_tensor(extent, is_named ? &inner : &top, error) &&
         add_only_tensor(checkpoint, extent, is_named, error);
}

const Format tensorproto_format = {
    .name = "tensorproto",
    .is_auxiliary = true,
    .probe = probe,
    .open = open_tensorproto,
};
