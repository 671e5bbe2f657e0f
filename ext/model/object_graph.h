// The graph of Python objects in an object-based (TF2) checkpoint. It has shared nodes and cycles.
#pragma once

#include "model/variable_record.h"

#define OBJECT_GRAPH_KEY "_CHECKPOINTABLE_OBJECT_GRAPH"

typedef struct ObjectNode ObjectNode;

typedef struct {
  Text name;
  ObjectNode *node;
} ObjectEdge;

typedef struct {
  Text name, full_name, key;
} ObjectAttribute;

typedef struct {
  Text name;
  ObjectNode *original, *variable;
} ObjectSlot;

struct ObjectNode {
  ObjectEdge *children;
  ObjectAttribute *attributes;
  ObjectSlot *slots;
  size_t n_children, n_attributes, n_slots;
  Text saver, saver_object; // a registered saver, which picks its own keys
  Text identifier;          // the kind of object, in a SavedModel
  Variable *variable;

  // Set by object_graph_walk.
  bool is_optimizer;
  bool is_reached, needs_optimizer; // the latter: every path to it enters an optimizer
  const ObjectNode *parent;         // on its path
  Text name;                        // of the edge from there
  const ObjectSlot *slot;           // if it is one; `parent` is then its optimizer
};

struct ObjectGraph {
  ObjectNode *nodes; // the first is the root
  size_t n_nodes;
  ObjectNode **order; // those reached through children, each after its parent
  size_t n_reached;
};

// Finds the optimizers, and each node's shortest path, avoiding them where it can.
bool object_graph_walk(ObjectGraph *graph, Arena *arena, Error *error);
// In TensorFlow's spelling. `path->data` is NULL for a node that nothing leads to.
bool object_path(Arena *arena, const ObjectNode *node, Text *path, Error *error);
const ObjectNode *object_child(const ObjectNode *node, const char *name);

static inline size_t object_id(const ObjectGraph *graph, const ObjectNode *node) {
  return (size_t)(node - graph->nodes);
}
