#include "model/object_graph.h"

const ObjectNode *object_child(const ObjectNode *node, const char *name) {
  for (size_t i = 0; i < node->n_children; i++)
    if (text_is(node->children[i].name, name)) return node->children[i].node;
  return NULL;
}

static bool has_variable(const ObjectNode *node, const char *name) {
  const ObjectNode *child = object_child(node, name);
  return child && child->variable;
}

// By what each generation of optimizer is known to hold, since users name them as they like.
static bool looks_like_optimizer(const ObjectNode *node) {
  static const char *const identifiers[] = {"optimizer", "experimentalOptimizer", NULL};
  if (node->n_slots || text_is_any(node->identifier, identifiers)) return true;
  if (has_variable(node, "beta1_power")) return true;
  if (has_variable(node, "_iterations") || has_variable(node, "iterations"))
    return object_child(node, "_variables");
  if (has_variable(node, "iter")) return has_variable(node, "decay");
  return has_variable(node, "current_loss_scale") && has_variable(node, "good_steps");
}

static void reach(ObjectGraph *graph, const ObjectNode *parent, const ObjectEdge *edge,
                  bool needs_optimizer) {
  ObjectNode *node = edge->node;
  node->is_reached = true;
  node->needs_optimizer = needs_optimizer;
  node->parent = parent;
  node->name = edge->name;
  graph->order[graph->n_reached++] = node;
}

static void walk_breadth_first(ObjectGraph *graph, bool enters_optimizers) {
  for (size_t next = 0; next < graph->n_reached; next++) {
    const ObjectNode *node = graph->order[next];
    if (node->is_optimizer && !enters_optimizers) continue;
    for (size_t i = 0; i < node->n_children; i++)
      if (!node->children[i].node->is_reached)
        reach(graph, node, &node->children[i], enters_optimizers);
  }
}

static void attach_slots(const ObjectNode *optimizer) {
  for (size_t i = 0; optimizer->is_reached && i < optimizer->n_slots; i++) {
    const ObjectSlot *slot = &optimizer->slots[i];
    if (slot->variable->slot) continue;
    slot->variable->slot = slot;
    if (!slot->variable->is_reached) slot->variable->parent = optimizer;
  }
}

bool object_graph_walk(ObjectGraph *graph, Arena *arena, Error *error) {
  graph->order = NEW(arena, ObjectNode *, graph->n_nodes, error);
  if (!graph->order) return false;
  if (graph->n_nodes == 0) return true;
  for (size_t i = 0; i < graph->n_nodes; i++)
    graph->nodes[i].is_optimizer = looks_like_optimizer(&graph->nodes[i]);
  // The root is where a model's own weights hang, whatever else it holds, unless Keras's list of
  // an optimizer's variables shows that the optimizer itself was saved.
  if (!object_child(graph->nodes, "_variables")) graph->nodes[0].is_optimizer = false;
  reach(graph, NULL, &(ObjectEdge){.node = graph->nodes}, false);
  walk_breadth_first(graph, false);
  walk_breadth_first(graph, true);
  for (size_t i = 0; i < graph->n_nodes; i++) attach_slots(&graph->nodes[i]);
  return true;
}

// Paths are written backwards, from the node up to the root, and then turned round.
static void add_reversed(Buffer *path, Text text) {
  for (size_t i = text.size; i--;) buffer_add_byte(path, text.data[i]);
}

// TensorFlow escapes "." as "..", and "/" as ".S".
static void add_reversed_name(Buffer *path, Text name) {
  for (size_t i = name.size; i--;) {
    if (name.data[i] == '.')
      add_reversed(path, TEXT(".."));
    else if (name.data[i] == '/')
      add_reversed(path, TEXT(".S"));
    else
      buffer_add_byte(path, name.data[i]);
  }
}

static void add_reversed_path(Buffer *path, const ObjectNode *node) {
  for (; node->parent; node = node->parent) {
    add_reversed_name(path, node->name);
    if (node->parent->parent) buffer_add_byte(path, '/');
  }
}

bool object_path(Arena *arena, const ObjectNode *node, Text *path, Error *error) {
  Buffer text = {0};
  if (node->is_reached) {
    add_reversed_path(&text, node);
  } else if (node->slot && node->slot->original->is_reached) {
    add_reversed_name(&text, node->slot->name);
    buffer_add_byte(&text, '/');
    add_reversed_path(&text, node->parent);
    add_reversed(&text, TEXT("/.OPTIMIZER_SLOT/"));
    add_reversed_path(&text, node->slot->original);
  } else {
    *path = (Text){0};
    return true;
  }
  for (size_t i = 0; i < text.size / 2; i++) {
    char c = text.data[i];
    text.data[i] = text.data[text.size - 1 - i];
    text.data[text.size - 1 - i] = c;
  }
  bool ok = buffer_ok(&text, error) && arena_text(arena, buffer_text(&text), path, error);
  buffer_free(&text);
  return ok;
}
