// The nodes of TensorFlow's graphs: their attributes, and the constants that they hold.
#pragma once

#include "format/tensorflow/tensorproto.h"
#include "graph.pb-c.h"

// NULL if the node has no such attribute.
const Tf__AttrValue *node_attribute(const Tf__NodeDef *node, const char *key);
// `graph` was read from `extent`, and may be NULL.
bool graph_add_constants(Checkpoint *checkpoint, const Tf__GraphDef *graph, Extent *extent,
                         Error *error);
