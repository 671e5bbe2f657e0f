// An ONNX model, or a lone ONNX TensorProto.
#include "container/range.h"
#include "format/onnx/graph.h"

// The fields of ONNX's ModelProto.
enum {
  MODEL_IR_VERSION = 1,
  MODEL_PRODUCER_NAME = 2,
  MODEL_PRODUCER_VERSION = 3,
  MODEL_GRAPH = 7,
  MODEL_OPSET_IMPORT = 8,
  MODEL_TRAINING_INFO = 20,
  MODEL_FUNCTIONS = 25,
};

// The fields that SequenceProto, MapProto and OptionalProto share. Those from 3 on hold values.
enum {
  CONTAINER_NAME = 1,
  CONTAINER_TYPE = 2,
  CONTAINER_FIRST_VALUES = 3,
  CONTAINER_SEQUENCES = 5,
  CONTAINER_LAST_VALUES = 7,
};

static const LeftInFile left_values[] = {ONNX_TENSOR_VALUES, {0}};

static bool add_model(OnnxFile *onnx, Error *error) {
  const Onnx__ModelProto *model =
      message_load(onnx->range, &onnx__model_proto__descriptor, left_values, &onnx->scratch, error);
  if (!model || !onnx_add_model(onnx, model, error)) return false;
  onnx->checkpoint->state = onnx->range; // for its metadata and settings, which a lone tensor lacks
  return true;
}

static bool add_settings(Checkpoint *checkpoint, Error *error) {
  if (!checkpoint->state) return true;
  OnnxFile onnx = {checkpoint, checkpoint->state, message_arena(), .takes_settings = true};
  bool ok = add_model(&onnx, error);
  arena_free(&onnx.scratch);
  return ok;
}

// So has a tensor with no name and no raw data, if its dimensions are packed or it has none.
static bool has_container_fields(const WireSurvey *top) {
  uint64_t values = FIELDS(CONTAINER_FIRST_VALUES, CONTAINER_LAST_VALUES);
  uint64_t keys = FIELD(CONTAINER_FIRST_VALUES);
  return top->varints & FIELD(CONTAINER_TYPE) &&
         survey_within_fields(top, FIELD(CONTAINER_TYPE) | keys, FIELD(CONTAINER_NAME) | values);
}

static bool refuse_container(Error *error) {
  return fail(error, FAULT_UNSUPPORTED,
              "it is laid out as an ONNX sequence, map or optional, and not as a tensor: those "
              "are not read");
}

// A sequence of sequences keeps them where a tensor keeps small integers.
static bool check_holds_no_sequence(Extent *range, Error *error) {
  FieldUse use;
  Piece whole = {.extent = range, .size = range->size};
  if (!piece_find_field(&whole, CONTAINER_SEQUENCES, &use, error)) return false;
  WireSurvey inner;
  if (!wire_survey(range, use.offset, use.offset + use.size, &inner, error))
    return error->fault == FAULT_MALFORMED || error->fault == FAULT_TRUNCATED;
  return !has_container_fields(&inner) || refuse_container(error);
}

// For a message that has a container's fields: a tensor's values would be where its type says.
static bool check_is_no_container(Extent *range, const WireSurvey *top,
                                  const Onnx__TensorProto *proto, Error *error) {
  uint64_t values = top->payloads & ~FIELD(ONNX_DIMS);
  bool is_empty = false;
  for (size_t i = 0; i < proto->n_dims; i++) is_empty |= proto->dims[i] == 0;
  if (is_empty && !values) return true;
  if (values != FIELD(onnx_typed_field(proto->data_type))) return refuse_container(error);
  return check_holds_no_sequence(range, error);
}

static bool add_lone_tensor(OnnxFile *onnx, const WireSurvey *top, Error *error) {
  const Onnx__TensorProto *proto = message_load(onnx->range, &onnx__tensor_proto__descriptor,
                                                left_values, &onnx->scratch, error);
  if (!proto) return decline_if_unparsed(error);
  if (has_container_fields(top) && !check_is_no_container(onnx->range, top, proto, error))
    return false;
  return onnx_add_tensor(onnx, bytes_text(proto->name), proto, error);
}

// No tensor that can be read has only such fields, and this one among them.
static bool is_surely_container(const WireSurvey *top) {
  bool has_tensors_or_keys = (top->payloads | top->varints) & FIELD(CONTAINER_FIRST_VALUES);
  return has_container_fields(top) && has_tensors_or_keys;
}

static bool has_onnx_name(const Extent *range) {
  return text_ends_folded(range_path(range), ".onnx");
}

static bool is_model(const WireSurvey *top, const Extent *range) {
  if (!(top->payloads & FIELD(MODEL_GRAPH))) return false;
  if (top->payloads & FIELD(MODEL_IR_VERSION) || top->others) return false;
  if (top->varints & FIELD(MODEL_PRODUCER_NAME)) return false; // a tensor has its type there
  // So far, it could as well be one of TensorFlow's TensorProtos, of integers.
  uint64_t telling = FIELD(MODEL_OPSET_IMPORT) | FIELD(MODEL_PRODUCER_VERSION);
  return top->payloads & telling || has_onnx_name(range);
}

static bool is_lone_tensor(const WireSurvey *top) {
  uint64_t not_varints = top->payloads | top->others, all = top->varints | not_varints;
  uint64_t never_varints = FIELD(ONNX_SEGMENT) | FIELD(ONNX_FLOAT_DATA) | FIELD(ONNX_STRING_DATA) |
                           FIELD(ONNX_NAME) | FIELD(ONNX_RAW_DATA);
  if (all & ~FIELDS(ONNX_DIMS, ONNX_LAST_TENSOR_FIELD)) return false;
  if (top->varints & never_varints || not_varints & FIELD(ONNX_DATA_TYPE)) return false;
  // It has a type, and something more.
  return all & FIELD(ONNX_DATA_TYPE) && all != FIELD(ONNX_DATA_TYPE);
}

// Whether a file that can't be parsed to its end is a damaged one of ours, and not just foreign.
static bool starts_as_onnx(const WireSurvey *top, const Extent *range) {
  if (has_onnx_name(range) || is_model(top, range)) return true;
  return is_lone_tensor(top) && top->payloads & FIELD(ONNX_RAW_DATA);
}

static bool open_onnx(Checkpoint *checkpoint, Extent *range, Error *error) {
  if (!range_accept(range, error)) return false;
  WireSurvey top;
  if (!wire_survey(range, 0, range->size, &top, error))
    return starts_as_onnx(&top, range) ? false : decline_if_unparsed(error);
  OnnxFile onnx = {.checkpoint = checkpoint, .range = range, .scratch = message_arena()};
  bool ok;
  if (is_model(&top, range))
    ok = add_model(&onnx, error);
  else if (is_surely_container(&top))
    ok = refuse_container(error);
  else if (is_lone_tensor(&top))
    ok = add_lone_tensor(&onnx, &top, error);
  else
    ok = decline(error, "it is not an ONNX model: it has no graph");
  arena_free(&onnx.scratch);
  return ok;
}

// Both kinds of message start with the tag of field 1 or 2, as a varint or as a payload.
static Match probe(const Probe *probe) {
  return strchr("\x08\x0a\x10\x12", probe->head.data[0]) ? MATCH_POSSIBLE : MATCH_NO;
}

static bool put_opsets(Json *object, const Onnx__ModelProto *model, Error *error) {
  Json *opsets = json_put(object, "opsets", json_object(), error);
  if (!opsets) return false;
  for (size_t i = 0; i < model->n_opset_import; i++) {
    const Onnx__OperatorSetIdProto *opset = model->opset_import[i];
    Text domain = opset->domain.len ? bytes_text(opset->domain) : TEXT("ai.onnx");
    if (!json_put_at(opsets, domain, json_integer(opset->version), error)) return false;
  }
  return true;
}

static bool put_properties(Json *object, const Onnx__ModelProto *model, Error *error) {
  Json *properties = json_put(object, "properties", json_object(), error);
  if (!properties) return false;
  for (size_t i = 0; i < model->n_metadata_props; i++) {
    const Onnx__StringEntry *entry = model->metadata_props[i];
    Json value = json_string(bytes_text(entry->value));
    if (!json_put_at(properties, bytes_text(entry->key), value, error)) return false;
  }
  return true;
}

static bool put_model(Json *object, const Onnx__ModelProto *model, Error *error) {
  Text producer = bytes_text(model->producer_name), version = bytes_text(model->producer_version);
  if (!json_put(object, "ir_version", json_integer(model->ir_version), error)) return false;
  if (!json_put(object, "producer_name", json_string(producer), error)) return false;
  if (!json_put(object, "producer_version", json_string(version), error)) return false;
  return put_opsets(object, model, error) && put_properties(object, model, error);
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  static const LeftInFile left[] = {
      {&onnx__model_proto__descriptor,
       FIELD(MODEL_GRAPH) | FIELD(MODEL_TRAINING_INFO) | FIELD(MODEL_FUNCTIONS)},
      {0}};
  if (!checkpoint->state) return true;
  Arena scratch = message_arena();
  const Onnx__ModelProto *model =
      message_load(checkpoint->state, &onnx__model_proto__descriptor, left, &scratch, error);
  bool ok = model && put_model(object, model, error);
  arena_free(&scratch);
  return ok;
}

const Format onnx_format = {
    .name = "onnx",
    .needs_no_weights = true,
    .suffixes = (const char *const[]){".onnx", NULL},
    .probe = probe,
    .open = open_onnx,
    .add_constants = add_settings,
    .add_metadata = add_metadata,
};
