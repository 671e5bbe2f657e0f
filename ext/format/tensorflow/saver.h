// Which key a TF1 saver gave each variable. It may use any, and only its graph's nodes know.
#pragma once

#include "format/tensorflow/graph.h"
#include "saved_model.pb-c.h"

typedef struct {
  Snapshot *snapshot;
  Tf__NodeDef **nodes;
  NameIndex by_name;
  Text *keys;         // by node
  bool *is_converted; // by node
  NameIndex used_keys;
  NameIndex applied; // the inputs of the nodes that are an optimizer's steps
  bool has_variable_nodes;
  bool lists_keys; // so that a variable with no key is one that is not saved
} SaverGraph;

// `meta` was read from `extent`, and must outlive the result, as must the arena.
bool saver_graph_read(SaverGraph *graph, const Tf__MetaGraphDef *meta, Snapshot *snapshot,
                      Extent *extent, Arena *arena, Error *error);
const Tf__NodeDef *saver_node(const SaverGraph *graph, Text name);
// `data` is NULL if the saver is not known to save that variable.
Text saver_key(const SaverGraph *graph, Text variable);
// Whether what it saves is computed from the variable, and so may have another dtype or shape.
bool saver_converts(const SaverGraph *graph, Text variable);
bool saver_uses_key(const SaverGraph *graph, Text key);

// "^save/Const:1" names the node "save/Const".
Text node_of_input(Text input);
