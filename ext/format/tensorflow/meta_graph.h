// The variables of a graph-based (TF1) model: its collections, and the keys that its saver used.
#pragma once

#include "format/tensorflow/types.h"
#include "saved_model.pb-c.h"

// What the functions below don't need of a meta graph.
extern const LeftInFile left_for_variables[];

bool meta_graph_declares_variables(const Tf__MetaGraphDef *meta);
// These were read from `extent`. The first to name a variable decides.
bool meta_graphs_add_variables(Checkpoint *checkpoint, Tf__MetaGraphDef **metas, size_t count,
                               Extent *extent, Error *error);
// From an extent that is one MetaGraphDef.
bool meta_graph_add_variables(Checkpoint *checkpoint, Extent *extent, Error *error);
// From `prefix.meta`, if there is one.
bool meta_file_add_variables(Checkpoint *checkpoint, Text prefix, Error *error);
