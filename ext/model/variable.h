// Variables: what a checkpoint says its tensors are for.
#pragma once

#include "model/variable_record.h"

// Described as `tensor`, if there is one, until the caller says otherwise.
Variable *checkpoint_add_variable(Checkpoint *checkpoint, Tensor *tensor, Error *error);
// Copies the shape, whose rank or dimensions may be unknown.
bool variable_set_shape(Variable *variable, Shape shape, Error *error);
// Reads the variables, once, and links the tensors to them.
bool checkpoint_load_variables(Checkpoint *checkpoint, Error *error);
// The variable that a tensor stores; NULL if none.
bool tensor_variable(Tensor *tensor, Variable **variable, Error *error);

// The `variable` column: the name of the variable that the tensor stores, or of the whole that its
// variables are parts of. No two weights of a checkpoint have the same. Absent if it stores none.
bool tensor_variable_label(Tensor *tensor, Text *label, Error *error);
// Fails with FAULT_GRAPH_MISMATCH unless the variable is saved if it should be, with the dtype and
// shape that it declares.
bool variable_check_saved(Variable *variable, Error *error);

// The same, for all that its graph files name as saved. The variables must have been loaded.
bool checkpoint_check_graph(const Checkpoint *checkpoint, Error *error);

// Paths are spelt out on demand: in a deep graph they would dwarf the file.
bool variable_path(Variable *variable, Text *path, Error *error);
bool variable_name(Variable *variable, Text *name, Error *error);
const char *role_name(Role role);
Shown synchronization_name(int number);
Shown aggregation_name(int number);
