#include "format/tensorflow/graph.h"

const Tf__AttrValue *node_attribute(const Tf__NodeDef *node, const char *key) {
  // As in any protobuf map, the last of a key wins.
  for (size_t i = node->n_attr; i--;)
    if (text_is(bytes_text(node->attr[i]->key), key)) return node->attr[i]->value;
  return NULL;
}

// `name` holds what goes before each node's own.
static bool add_constants(Checkpoint *checkpoint, Tf__NodeDef **nodes, size_t count, Buffer *name,
                          Extent *extent, Error *error) {
  size_t prefix = name->size;
  for (size_t i = 0; i < count; i++) {
    if (!nodes[i]->op.len) return malformed(error, "a node of its graph has no operation");
    if (!text_is(bytes_text(nodes[i]->op), "Const")) continue;
    name->size = prefix;
    buffer_add_text(name, bytes_text(nodes[i]->name));
    if (!buffer_ok(name, error)) return false;
    const Tf__AttrValue *value = node_attribute(nodes[i], "value");
    if (!value || !value->tensor)
      return malformed(error, "the constant '%s' has no value", shown(buffer_text(name)).text);
    if (!tensorproto_add(checkpoint, buffer_text(name), value->tensor, extent, error)) return false;
  }
  return true;
}

bool graph_add_constants(Checkpoint *checkpoint, const Tf__GraphDef *graph, Extent *extent,
                         Error *error) {
  if (!graph) return true;
  Buffer name = {0};
  bool ok = add_constants(checkpoint, graph->node, graph->n_node, &name, extent, error);
  for (size_t i = 0; ok && graph->library && i < graph->library->n_function; i++) {
    const Tf__FunctionDef *function = graph->library->function[i];
    name.size = 0;
    if (function->signature) buffer_add_text(&name, bytes_text(function->signature->name));
    buffer_add_byte(&name, '/');
    ok = add_constants(checkpoint, function->node_def, function->n_node_def, &name, extent, error);
  }
  buffer_free(&name);
  return ok;
}
