#include "model/variable.h"

#include <stdio.h>

#include "model/format.h"
#include "model/object_graph.h"
#include "model/roles.h"

Variable *checkpoint_add_variable(Checkpoint *checkpoint, Tensor *tensor, Error *error) {
  Variable *variable = NEW(&checkpoint->arena, Variable, 1, error);
  if (!variable) return NULL;
  *variable = (Variable){.owner = checkpoint,
                         .dtype = tensor ? tensor->dtype : NULL,
                         .shape = tensor ? tensor->shape : (Shape){.rank = -1},
                         .trainable = NOT_RECORDED,
                         .synchronization = NOT_RECORDED,
                         .aggregation = NOT_RECORDED,
                         .tensor = tensor};
  return APPEND(&checkpoint->arena, checkpoint->variables, variable, error) ? variable : NULL;
}

bool variable_set_shape(Variable *variable, Shape shape, Error *error) {
  size_t size = shape.rank > 0 ? (size_t)shape.rank * sizeof *shape.dims : 0;
  variable->shape =
      (Shape){shape.rank, arena_copy(&variable->owner->arena, shape.dims, size, error)};
  return variable->shape.dims;
}

static bool add_one_for_each_tensor(Checkpoint *checkpoint, Error *error) {
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    Variable *variable = checkpoint_add_variable(checkpoint, tensor, error);
    if (!variable) return false;
    variable->name = tensor->name;
    variable->role = tensor->role;
  }
  return true;
}

// A ref's variables are those of the tensor behind it.
static bool borrow_variables(Checkpoint *checkpoint, Error *error) {
  Tensor *tensor = checkpoint->only;
  Variable *variable;
  if (!tensor_variable(tensor, &variable, error)) return false;
  if (!variable) return true;
  // Only the parts of a partitioned variable share a tensor, and they have smaller shapes.
  if (shape_equal(variable->shape, variable->tensor->shape))
    return APPEND(&checkpoint->arena, checkpoint->variables, variable, error);
  const Checkpoint *owner = variable->owner;
  for (size_t i = 0; i < owner->variables.count; i++)
    if (owner->variables.items[i]->tensor == variable->tensor &&
        !APPEND(&checkpoint->arena, checkpoint->variables, owner->variables.items[i], error))
      return false;
  return true;
}

static bool read_variables(Checkpoint *checkpoint, Error *error) {
  const Format *format = checkpoint->format;
  if (!checkpoint_index(checkpoint, error)) return false;
  if (format->add_variables && !format->add_variables(checkpoint, error)) return false;
  if (checkpoint->graph) {
    if (!assign_roles_by_graph(checkpoint, error)) return false;
  } else {
    if (!checkpoint->records_variables && !add_one_for_each_tensor(checkpoint, error)) return false;
    if (!assign_roles_by_name(checkpoint, error)) return false;
  }
  for (size_t i = checkpoint->variables.count; i--;) {
    Variable *variable = checkpoint->variables.items[i];
    if (variable->tensor) variable->tensor->variable = variable;
  }
  return true;
}

bool checkpoint_load_variables(Checkpoint *checkpoint, Error *error) {
  if (checkpoint->has_variables) return true;
  checkpoint->variables.count = 0;
  checkpoint->graph = NULL;
  checkpoint->has_variables =
      checkpoint->only ? borrow_variables(checkpoint, error) : read_variables(checkpoint, error);
  if (!checkpoint->has_variables) error_blame(error, checkpoint->name, (Text){0});
  return checkpoint->has_variables;
}

bool tensor_variable(Tensor *tensor, Variable **variable, Error *error) {
  Tensor *origin = tensor_origin(tensor);
  if (origin && !checkpoint_load_variables(origin->owner, error)) return false;
  *variable = origin ? origin->variable : NULL;
  return true;
}

bool variable_path(Variable *variable, Text *path, Error *error) {
  if (!variable->path.data && variable->node &&
      !object_path(&variable->owner->arena, variable->node, &variable->path, error))
    return false;
  *path = variable->path;
  return true;
}

bool variable_name(Variable *variable, Text *name, Error *error) {
  *name = variable->name;
  return name->data || variable_path(variable, name, error);
}

const char *role_name(Role role) {
  static const char *const names[] = {[ROLE_UNSET] = "other",
                                      [ROLE_MODEL] = "model",
                                      [ROLE_OPTIMIZER] = "optimizer",
                                      [ROLE_COPY] = "copy",
                                      [ROLE_OTHER] = "other"};
  return names[role];
}

static Shown name_among(const char *const names[4], int number) {
  if (number >= 0 && number < 4) return shown(text_of(names[number]));
  Shown name;
  snprintf(name.text, sizeof name.text, "unknown(%d)", number);
  return name;
}

Shown synchronization_name(int number) {
  return name_among((const char *const[]){"auto", "none", "on_write", "on_read"}, number);
}

Shown aggregation_name(int number) {
  return name_among((const char *const[]){"none", "sum", "mean", "only_first_replica"}, number);
}
