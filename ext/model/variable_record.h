// What is known of one variable. It belongs to its checkpoint.
#pragma once

#include "model/checkpoint.h"

enum { NOT_RECORDED = -1 };

struct Variable {
  Checkpoint *owner;
  Text name, path; // use variable_name and variable_path
  Text label;      // use tensor_variable_label
  // Set if this is one part of a partitioned variable.
  Text whole_name;
  Shape whole_shape;
  const int64_t *start; // its place in the whole, if that is recorded
  Text device, components, slot;
  const Dtype *dtype; // NULL if not recorded
  Shape shape;
  int trainable, synchronization, aggregation; // or NOT_RECORDED
  Tensor *tensor, *slot_of;
  bool should_be_saved; // a TF1 saver would look for it
  bool is_in_graph;     // a graph file names it as saved, so a load fails unless it is
  bool is_converted;    // its saver casts or rearranges it
  bool is_applied;      // a step of a TF1 optimizer takes it
  Role role;
  const struct ObjectNode *node;
};
