// An ONNX model's initializers and constants, or a lone ONNX TensorProto.
#include "container/range.h"
#include "format/onnx/tensor.h"

// The fields of ONNX's ModelProto.
enum {
  MODEL_IR_VERSION = 1,
  MODEL_PRODUCER_VERSION = 3,
  MODEL_GRAPH = 7,
  MODEL_OPSET_IMPORT = 8,
  MODEL_FUNCTIONS = 25,
};

static const LeftInFile left_values[] = {
    {&onnx__tensor_proto__descriptor,
     FIELDS(ONNX_FLOAT_DATA, ONNX_INT64_DATA) | FIELDS(ONNX_RAW_DATA, ONNX_UINT64_DATA)},
    {0},
};

// A tensor in a function is named FUNCTION/NAME. Elsewhere the scope is empty.
static bool scoped(OnnxFile *onnx, Text scope, ProtobufCBinaryData own, Text *name, Error *error) {
  *name = bytes_text(own);
  if (scope.size == 0) return true;
  *name = text_of(arena_printf(&onnx->scratch, error, "%.*s/%.*s", (int)scope.size, scope.data,
                               (int)name->size, name->data));
  return name->data != NULL;
}

static bool add_graph(OnnxFile *onnx, const Onnx__GraphProto *graph, Text scope, Error *error);

static bool add_node(OnnxFile *onnx, const Onnx__NodeProto *node, Text scope, Error *error) {
  bool is_constant = text_is(bytes_text(node->op_type), "Constant") && node->n_output;
  for (size_t i = 0; i < node->n_attribute; i++) {
    const Onnx__AttributeProto *attribute = node->attribute[i];
    if (is_constant) {
      Text name;
      if (!scoped(onnx, scope, node->output[0], &name, error)) return false;
      if (!onnx_add_constant(onnx, name, attribute, error)) return false;
    }
    // The branches of an If, and the body of a Loop, are graphs too.
    if (attribute->g && !add_graph(onnx, attribute->g, scope, error)) return false;
    for (size_t j = 0; j < attribute->n_graphs; j++)
      if (!add_graph(onnx, attribute->graphs[j], scope, error)) return false;
  }
  return true;
}

static bool add_graph(OnnxFile *onnx, const Onnx__GraphProto *graph, Text scope, Error *error) {
  for (size_t i = 0; i < graph->n_initializer; i++) {
    Text name;
    if (!scoped(onnx, scope, graph->initializer[i]->name, &name, error)) return false;
    if (!onnx_add_tensor(onnx, name, graph->initializer[i], error)) return false;
  }
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const Onnx__SparseTensorProto *sparse = graph->sparse_initializer[i];
    Text name = TEXT("");
    if (sparse->values && !scoped(onnx, scope, sparse->values->name, &name, error)) return false;
    if (!onnx_add_sparse(onnx, name, sparse, error)) return false;
  }
  for (size_t i = 0; i < graph->n_node; i++)
    if (!add_node(onnx, graph->node[i], scope, error)) return false;
  return true;
}

static bool add_model(OnnxFile *onnx, Error *error) {
  const Onnx__ModelProto *model =
      message_load(onnx->range, &onnx__model_proto__descriptor, left_values, &onnx->scratch, error);
  if (!model || !add_graph(onnx, model->graph, TEXT(""), error)) return false;
  for (size_t i = 0; i < model->n_functions; i++) {
    const Onnx__FunctionProto *function = model->functions[i];
    for (size_t j = 0; j < function->n_node; j++)
      if (!add_node(onnx, function->node[j], bytes_text(function->name), error)) return false;
  }
  onnx->checkpoint->state = onnx->range; // for its metadata, which a lone tensor lacks
  return true;
}

static bool add_lone_tensor(OnnxFile *onnx, Error *error) {
  const Onnx__TensorProto *proto = message_load(onnx->range, &onnx__tensor_proto__descriptor,
                                                left_values, &onnx->scratch, error);
  if (!proto) return decline_if_unparsed(error);
  return onnx_add_tensor(onnx, bytes_text(proto->name), proto, error);
}

static bool has_onnx_name(const Extent *range) {
  return text_ends_folded(range_path(range), ".onnx");
}

static bool is_model(const WireSurvey *top, const Extent *range) {
  if (!(top->payloads & FIELD(MODEL_GRAPH))) return false;
  if (top->payloads & FIELD(MODEL_IR_VERSION) || top->others) return false;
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
  else if (is_lone_tensor(&top))
    ok = add_lone_tensor(&onnx, error);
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
      {&onnx__model_proto__descriptor, FIELD(MODEL_GRAPH) | FIELD(MODEL_FUNCTIONS)}, {0}};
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
    .add_metadata = add_metadata,
};
