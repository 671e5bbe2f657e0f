// The variables of an object-based (TF2) model, from its object graphs.
#pragma once

#include "format/tensorflow/types.h"
#include "model/object_graph.h"
#include "saved_model.pb-c.h"

// From the checkpoint's own graph and, for a SavedModel, from `saved`. Does nothing if there
// is neither.
bool trackable_add_variables(Checkpoint *checkpoint, const Tf__SavedObjectGraph *saved,
                             Error *error);

// TensorFlow can restore a Keras 3 or a distributed variable only from a key that ends so. A value
// that is written under another name gets an alias: a second index entry, for the same bytes, with
// this added to its name. The graph names the alias, and we list only the original.
#define VALUE_KEY_ENDING "/.ATTRIBUTES/VARIABLE_VALUE"

// Whether TensorFlow would take the name for a key of an object-based checkpoint.
static inline bool is_object_key(Text name) { return text_contains(name, "/.ATTRIBUTES/"); }

// If the items come from an object-based checkpoint, adds its graph as the last of them, pruned and
// with their new keys. Fails for an object-based key that no graph leads to, since TensorFlow would
// pass over it in silence.
bool trackable_add_graph(WriteJob *job, bool makes_aliases, Error *error);
