// An ONNX model's initializers and constants, or a lone ONNX TensorProto.
#include "format/onnx/tensor.h"

static bool add_graph(OnnxFile *onnx, const Onnx__GraphProto *graph, Text scope, Error *error);

static bool scoped(OnnxFile *onnx, Text scope, ProtobufCBinaryData own, Text *name, Error *error) {
  *name = bytes_text(own);
  if (scope.size == 0) return true;
  *name = text_of(arena_printf(&onnx->scratch, error, "%.*s/%.*s", (int)scope.size, scope.data,
                               (int)name->size, name->data));
  return name->data;
}

static bool add_nodes(OnnxFile *onnx, Onnx__NodeProto *const *nodes, size_t count, Text scope,
                      Error *error) {
  for (size_t i = 0; i < count; i++) {
    const Onnx__NodeProto *node = nodes[i];
    bool is_constant = text_is(bytes_text(node->op_type), "Constant") && node->n_output;
    for (size_t j = 0; j < node->n_attribute; j++) {
      const Onnx__AttributeProto *attribute = node->attribute[j];
      Text name;
      if (is_constant && (!scoped(onnx, scope, node->output[0], &name, error) ||
                          !onnx_add_constant(onnx, name, attribute, error)))
        return false;
      if (attribute->g && !add_graph(onnx, attribute->g, scope, error)) return false;
      for (size_t k = 0; k < attribute->n_graphs; k++)
        if (!add_graph(onnx, attribute->graphs[k], scope, error)) return false;
    }
  }
  return true;
}

static bool add_graph(OnnxFile *onnx, const Onnx__GraphProto *graph, Text scope, Error *error) {
  Text name;
  for (size_t i = 0; i < graph->n_initializer; i++)
    if (!scoped(onnx, scope, graph->initializer[i]->name, &name, error) ||
        !onnx_add_tensor(onnx, name, graph->initializer[i], error))
      return false;
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const Onnx__SparseTensorProto *sparse = graph->sparse_initializer[i];
    name = TEXT("");
    if ((sparse->values && !scoped(onnx, scope, sparse->values->name, &name, error)) ||
        !onnx_add_sparse(onnx, name, sparse, error))
      return false;
  }
  return add_nodes(onnx, graph->node, graph->n_node, scope, error);
}

static const LeftInFile left_values[] = {ONNX_TENSOR_VALUES, {0}};

static bool add_model(OnnxFile *onnx, Error *error) {
  const Onnx__ModelProto *model = message_load(onnx->extent, &onnx__model_proto__descriptor,
                                               left_values, &onnx->scratch, error);
  if (!model || !add_graph(onnx, model->graph, TEXT(""), error)) return false;
  for (size_t i = 0; i < model->n_functions; i++) {
    const Onnx__FunctionProto *function = model->functions[i];
    if (!add_nodes(onnx, function->node, function->n_node, bytes_text(function->name), error))
      return false;
  }
  onnx->checkpoint->state = onnx->extent;
  return true;
}

static bool add_lone_tensor(OnnxFile *onnx, Error *error) {
  const Onnx__TensorProto *proto = message_load(onnx->extent, &onnx__tensor_proto__descriptor,
                                                left_values, &onnx->scratch, error);
  if (!proto) return decline_if_unparsed(error);
  return onnx_add_tensor(onnx, bytes_text(proto->name), proto, error);
}

// TensorFlow's TensorProto of integers also has a varint 1 and payloads 2 and 7.
static bool is_model(const WireSurvey *top, const File *file) {
  return top->payloads & FIELD(7) && !(top->payloads & FIELD(1)) && !top->others &&
         (top->payloads & (FIELD(8) | FIELD(3)) || text_ends_folded(text_of(file->path), ".onnx"));
}

static bool is_lone_tensor(const WireSurvey *top) {
  uint64_t fields = top->varints | top->payloads | top->others;
  return top->varints & FIELD(2) && !((top->payloads | top->others) & FIELD(2)) &&
         !(fields & ~(FIELD(17) - FIELD(1))) &&
         !(top->varints & (FIELD(3) | FIELD(4) | FIELD(6) | FIELD(8) | FIELD(9))) &&
         fields != FIELD(2);
}

static bool open_onnx(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  OnnxFile onnx = {checkpoint, checkpoint_add_extent(checkpoint, whole_file(file), error),
                   .scratch = message_arena()};
  WireSurvey top;
  if (!onnx.extent) return false;
  if (!wire_survey(onnx.extent, 0, file->size, &top, error)) {
    bool is_ours = is_model(&top, file) || (is_lone_tensor(&top) && top.payloads & FIELD(9)) ||
                   text_ends_folded(text_of(file->path), ".onnx");
    return !is_ours && decline_if_unparsed(error);
  }
  bool ok = is_model(&top, file)   ? add_model(&onnx, error)
            : is_lone_tensor(&top) ? add_lone_tensor(&onnx, error)
                                   : decline(error, "it is not an ONNX model: it has no graph");
  arena_free(&onnx.scratch);
  return ok;
}

static Match probe(const Probe *probe) {
  return strchr("\x08\x0a\x10\x12", probe->head.data[0]) ? MATCH_POSSIBLE : MATCH_NO;
}

static bool put_model(Json *object, const Onnx__ModelProto *model, Error *error) {
  Json *opsets, *properties;
  if (!json_put(object, "ir_version", json_integer(model->ir_version), error) ||
      !json_put(object, "producer_name", json_string(bytes_text(model->producer_name)), error) ||
      !json_put(object, "producer_version", json_string(bytes_text(model->producer_version)),
                error) ||
      !(opsets = json_put(object, "opsets", json_object(), error)) ||
      !(properties = json_put(object, "properties", json_object(), error)))
    return false;
  for (size_t i = 0; i < model->n_opset_import; i++) {
    const Onnx__OperatorSetIdProto *opset = model->opset_import[i];
    if (!json_put_at(opsets, opset->domain.len ? bytes_text(opset->domain) : TEXT("ai.onnx"),
                     json_integer(opset->version), error))
      return false;
  }
  for (size_t i = 0; i < model->n_metadata_props; i++)
    if (!json_put_at(properties, bytes_text(model->metadata_props[i]->key),
                     json_string(bytes_text(model->metadata_props[i]->value)), error))
      return false;
  return true;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  static const LeftInFile left[] = {{&onnx__model_proto__descriptor, FIELD(7) | FIELD(25)}, {0}};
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
    .suffixes = (const char *const[]){".onnx", NULL},
    .probe = probe,
    .open = open_onnx,
    .add_metadata = add_metadata,
};
