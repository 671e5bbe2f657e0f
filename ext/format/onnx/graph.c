#include "format/onnx/graph.h"

#include "format/onnx/attribute.h"

typedef struct {
  OnnxFile *onnx;
  NameIndex functions; // by DOMAIN/NAME
  Text scope;          // of what is being added; empty in the main graph
  Error *error;
} Walk;

// OUTER/OWN, or just OWN if `outer` is empty.
static bool join(Walk *walk, Text outer, ProtobufCBinaryData own, Text *name) {
  Text inner = bytes_text(own);
  *name = inner;
  if (outer.size == 0) return true;
  *name = text_of(arena_printf(&walk->onnx->scratch, walk->error, "%.*s/%.*s", (int)outer.size,
                               outer.data, (int)inner.size, inner.data));
  return name->data != NULL;
}

// The attributes of ONNX's own operators are settings, aside from those for classical models.
static bool find_kinds_of_data(Walk *walk, const Onnx__NodeProto *node, unsigned *kinds) {
  Text domain = bytes_text(node->domain);
  Text callee = {0};
  if (walk->functions.entries.count && !join(walk, domain, node->op_type, &callee)) return false;
  if (callee.data && name_index_find(&walk->functions, callee))
    *kinds = VALUE_ANY;
  else if (text_is(domain, "ai.onnx.ml") || text_is(bytes_text(node->op_type), "TfIdfVectorizer"))
    *kinds = VALUE_TENSOR | VALUE_LIST;
  else if (domain.size && !text_is(domain, "ai.onnx"))
    *kinds = VALUE_TENSOR;
  else
    *kinds = 0;
  return true;
}

// Classical models set these to NaN on purpose, to stand for a missing value.
static bool marks_missing_values(const Onnx__AttributeProto *attribute) {
  static const char *const names[] = {"replaced_value_float", "default_float", NULL};
  return text_is_any(bytes_text(attribute->name), names);
}

static bool add_attributes(Walk *walk, Text owner, Onnx__AttributeProto **attributes, size_t count,
                           unsigned kinds) {
  const Checkpoint *checkpoint = walk->onnx->checkpoint;
  for (size_t i = 0; i < count; i++) {
    if (walk->onnx->takes_settings && marks_missing_values(attributes[i])) continue;
    Text name;
    size_t place = checkpoint->tensors.count;
    if (!join(walk, owner, attributes[i]->name, &name)) return false;
    if (!onnx_add_attribute(walk->onnx, name, attributes[i], kinds, walk->error)) return false;
    // Such integers are labels, axes or the links of a tree, and no weights.
    bool is_plain = place < checkpoint->tensors.count && !attributes[i]->t;
    if (is_plain && checkpoint->tensors.items[place]->dtype == DTYPE(INT64))
      checkpoint->tensors.items[place]->role = ROLE_OTHER;
  }
  return true;
}

// A node needs no name, but its outputs do.
static bool add_node_attributes(Walk *walk, const Onnx__NodeProto *node) {
  unsigned kinds;
  if (!find_kinds_of_data(walk, node, &kinds)) return false;
  if (walk->onnx->takes_settings) kinds = (VALUE_ANY & ~kinds) | ONLY_FLOATS;
  if (!kinds) return true;
  ProtobufCBinaryData own = node->name.len || !node->n_output ? node->name : node->output[0];
  Text owner;
  return join(walk, walk->scope, own, &owner) &&
         add_attributes(walk, owner, node->attribute, node->n_attribute, kinds);
}

static bool add_constant(Walk *walk, const Onnx__NodeProto *node) {
  if (walk->onnx->takes_settings) return true;
  Text name;
  if (!join(walk, walk->scope, node->output[0], &name)) return false;
  for (size_t i = 0; i < node->n_attribute; i++)
    if (!onnx_add_attribute(walk->onnx, name, node->attribute[i], VALUE_ANY, walk->error))
      return false;
  return true;
}

static bool add_graph(Walk *walk, const Onnx__GraphProto *graph);

static bool add_node(Walk *walk, const Onnx__NodeProto *node) {
  if (node->n_attribute == 0) return true;
  bool is_constant = text_is(bytes_text(node->op_type), "Constant") && node->n_output;
  bool ok = is_constant ? add_constant(walk, node) : add_node_attributes(walk, node);
  if (!ok) return false;
  // The branches of an If, and the body of a Loop, are graphs too.
  for (size_t i = 0; i < node->n_attribute; i++) {
    const Onnx__AttributeProto *attribute = node->attribute[i];
    if (attribute->g && !add_graph(walk, attribute->g)) return false;
    for (size_t j = 0; j < attribute->n_graphs; j++)
      if (!add_graph(walk, attribute->graphs[j])) return false;
  }
  return true;
}

static bool add_initializers(Walk *walk, const Onnx__GraphProto *graph) {
  for (size_t i = 0; i < graph->n_initializer; i++) {
    Text name;
    if (!join(walk, walk->scope, graph->initializer[i]->name, &name)) return false;
    if (!onnx_add_tensor(walk->onnx, name, graph->initializer[i], walk->error)) return false;
  }
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const Onnx__SparseTensorProto *sparse = graph->sparse_initializer[i];
    Text name = TEXT("");
    if (sparse->values && !join(walk, walk->scope, sparse->values->name, &name)) return false;
    if (!onnx_add_sparse(walk->onnx, name, sparse, walk->error)) return false;
  }
  return true;
}

static bool add_graph(Walk *walk, const Onnx__GraphProto *graph) {
  if (!walk->onnx->takes_settings && !add_initializers(walk, graph)) return false;
  for (size_t i = 0; i < graph->n_node; i++)
    if (!add_node(walk, graph->node[i])) return false;
  return true;
}

static bool add_function(Walk *walk, const Onnx__FunctionProto *function) {
  walk->scope = bytes_text(function->name);
  for (size_t i = 0; i < function->n_node; i++)
    if (!add_node(walk, function->node[i])) return false;
  if (walk->onnx->takes_settings) return true;
  return add_attributes(walk, walk->scope, function->attribute_proto, function->n_attribute_proto,
                        VALUE_ANY);
}

// `graph` may be NULL.
static bool add_training_graph(Walk *walk, size_t number, const char *purpose,
                               const Onnx__GraphProto *graph, Role role) {
  if (!graph) return true;
  const Checkpoint *checkpoint = walk->onnx->checkpoint;
  size_t first = checkpoint->tensors.count;
  walk->scope = text_of(
      arena_printf(&walk->onnx->scratch, walk->error, "training_info/%zu/%s", number, purpose));
  if (!walk->scope.data || !add_graph(walk, graph)) return false;
  for (size_t i = first; i < checkpoint->tensors.count; i++)
    checkpoint->tensors.items[i]->role = role;
  return true;
}

static bool index_functions(Walk *walk, const Onnx__ModelProto *model) {
  for (size_t i = 0; i < model->n_functions; i++) {
    const Onnx__FunctionProto *function = model->functions[i];
    Text key;
    if (!join(walk, bytes_text(function->domain), function->name, &key)) return false;
    if (!name_index_add(&walk->functions, &walk->onnx->scratch, key, i, walk->error)) return false;
  }
  return true;
}

bool onnx_add_model(OnnxFile *onnx, const Onnx__ModelProto *model, Error *error) {
  Walk walk = {.onnx = onnx, .error = error};
  if (!index_functions(&walk, model) || !add_graph(&walk, model->graph)) return false;
  for (size_t i = 0; i < model->n_functions; i++)
    if (!add_function(&walk, model->functions[i])) return false;
  for (size_t i = 0; i < model->n_training_info; i++) {
    const Onnx__TrainingInfoProto *info = model->training_info[i];
    if (!add_training_graph(&walk, i, "initialization", info->initialization, ROLE_OTHER) ||
        !add_training_graph(&walk, i, "algorithm", info->algorithm, ROLE_OPTIMIZER))
      return false;
  }
  return true;
}
