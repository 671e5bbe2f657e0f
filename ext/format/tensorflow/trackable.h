// The variables of an object-based (TF2) model, from its object graphs.
#pragma once

#include "format/tensorflow/types.h"
#include "model/object_graph.h"
#include "saved_model.pb-c.h"

// From the checkpoint's own graph and, for a SavedModel, from `saved`, whose nodes have the same
// ids. Does nothing if there is neither.
bool trackable_add_variables(Checkpoint *checkpoint, const Tf__SavedObjectGraph *saved,
                             Error *error);

// Serializes the graph that the items take along, pruned and with their new keys. `out` stays
// empty if none of them comes from an object-based checkpoint.
bool trackable_rewrite(const WriteJob *job, Buffer *out, Error *error);
