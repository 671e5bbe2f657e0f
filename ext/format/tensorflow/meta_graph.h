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
// For a checkpoint of either version: from its object graph, or else from `prefix.meta`, if there
// is one.
bool tf_add_variables(Checkpoint *checkpoint, Text prefix, Error *error);
// For a Writer: fails if there is a `.meta` for the target that describes other tensors.
bool meta_file_check_beside(Snapshot *snapshot, const WriteJob *job, Error *error);
