// The variables of an object-based (TF2) model, from its object graphs.
#pragma once

#include "format/tensorflow/types.h"
#include "model/object_graph.h"
#include "saved_model.pb-c.h"

// From the checkpoint's own graph and, for a SavedModel, from `saved`, whose nodes have the same
// ids. Does nothing if there is neither.
bool trackable_add_variables(Checkpoint *checkpoint, const Tf__SavedObjectGraph *saved,
                             Error *error);

// TensorFlow can restore a Keras 3 or a distributed variable only from a key that ends so. A value
// that is written under another name gets an alias: a second index entry, for the same bytes, with
// this added to its name. The graph names the alias, and we list only the original.
#define VALUE_KEY_ENDING "/.ATTRIBUTES/VARIABLE_VALUE"

typedef struct {
  Buffer message; // empty if no item comes from an object-based checkpoint
  Text *aliases;  // for each item; `data` is NULL if it needs none
} NewGraph;

// The graph that the items take along, pruned and with their new keys.
bool trackable_rewrite(const WriteJob *job, NewGraph *out, Error *error);
