#include "model/variable.h"

#include <stdio.h>

#include "model/format.h"
#include "model/object_graph.h"
#include "model/roles.h"
#include "model/slots.h"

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
    tensor->variable = variable;
  }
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
  return link_recorded_slots(checkpoint, error);
}

bool checkpoint_load_variables(Checkpoint *checkpoint, Error *error) {
  if (checkpoint->has_variables) return true;
  checkpoint->variables.count = 0;
  checkpoint->graph = NULL;
  checkpoint->has_variables = read_variables(checkpoint, error);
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
  bool is_unspelt = variable->node && !variable->path.data;
  if (is_unspelt && !object_path(&variable->owner->arena, variable->node, &variable->path, error))
    return false;
  *path = variable->path;
  return true;
}

bool variable_name(Variable *variable, Text *name, Error *error) {
  *name = variable->name;
  return name->data || variable_path(variable, name, error);
}

// What a variable is called, in order of preference. A weight moves on while it shares its label.
typedef enum { LABEL_PATH, LABEL_KEY, LABEL_NUMBERED, N_LABELS } LabelKind;

static bool set_label(Variable *variable, LabelKind kind, size_t number, Error *error) {
  const Tensor *tensor = variable->tensor;
  Text label = tensor->name;
  if (kind == LABEL_PATH && !variable_path(variable, &label, error)) return false;
  if (kind == LABEL_NUMBERED) {
    // Only ONNX and pickles repeat a key. The first keeps it.
    if (number == 1) return true;
    label = text_of(arena_printf(&variable->owner->arena, error, "%s#%zu", label.data, number));
    if (!label.data) return false;
  }
  if (label.data) variable->label = label;
  return true;
}

static bool own_label(Variable *variable, Text *label, Error *error) {
  *label = variable->label.data ? variable->label : variable->whole_name;
  return label->data || variable_name(variable, label, error);
}

static bool index_labels(Checkpoint *checkpoint, Arena *arena, NameIndex *labels, Error *error) {
  if (!name_index_reserve(labels, arena, checkpoint->tensors.count, error)) return false;
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Variable *variable = checkpoint->tensors.items[i]->variable;
    if (!variable || variable->role != ROLE_MODEL) continue;
    Text label;
    if (!own_label(variable, &label, error)) return false;
    if (!name_index_add(labels, arena, label, i, error)) return false;
  }
  return true;
}

// Gives the next kind of label to the weights that share one.
static bool relabel_shared(Checkpoint *checkpoint, LabelKind kind, bool *any_shared, Error *error) {
  Arena arena = {0};
  NameIndex labels = {0};
  bool ok = index_labels(checkpoint, &arena, &labels, error);
  *any_shared = false;
  for (size_t i = 0; ok && i < labels.entries.count; i++) {
    const NameEntry *entry = &labels.entries.items[i];
    if (!entry->next || name_index_find(&labels, entry->name) != entry) continue;
    *any_shared = true;
    for (size_t number = 1; ok && entry; number++) {
      ok = set_label(checkpoint->tensors.items[entry->value]->variable, kind, number, error);
      entry = name_index_next(&labels, entry);
    }
  }
  arena_free(&arena);
  return ok;
}

static bool make_labels_unique(Checkpoint *checkpoint, Error *error) {
  // Paths differ by themselves, and spelling them all out would be costly in a deep graph.
  bool may_be_shared = false;
  for (size_t i = 0; i < checkpoint->variables.count; i++)
    may_be_shared |= checkpoint->variables.items[i]->name.data != NULL;
  for (LabelKind kind = LABEL_PATH; may_be_shared && kind < N_LABELS; kind++)
    if (!relabel_shared(checkpoint, kind, &may_be_shared, error)) return false;
  checkpoint->has_labels = true;
  return true;
}

bool tensor_variable_label(Tensor *tensor, Text *label, Error *error) {
  Variable *variable;
  *label = (Text){0};
  if (!tensor_variable(tensor, &variable, error)) return false;
  if (!variable) return true;
  if (!variable->owner->has_labels && !make_labels_unique(variable->owner, error)) return false;
  return own_label(variable, label, error);
}

// An unknown rank or dimension fits any.
static bool shape_fits(Shape declared, Shape saved) {
  if (declared.rank < 0) return true;
  if (declared.rank != saved.rank) return false;
  for (int axis = 0; axis < saved.rank; axis++)
    if (declared.dims[axis] >= 0 && declared.dims[axis] != saved.dims[axis]) return false;
  return true;
}

// An object graph doesn't say which variables are parts, but the tensor then has slices.
static bool is_part_of(const Variable *variable, const Tensor *tensor) {
  if (!variable->node || tensor->n_pieces < 2 || variable->shape.rank != tensor->shape.rank)
    return false;
  for (int axis = 0; axis < tensor->shape.rank; axis++)
    if (variable->shape.dims[axis] > tensor->shape.dims[axis]) return false;
  return true;
}

bool variable_check_saved(Variable *variable, Error *error) {
  const Tensor *tensor = variable->tensor;
  Shape shape = variable->whole_name.data ? variable->whole_shape : variable->shape;
  if (!tensor && !variable->should_be_saved) return true;
  if (tensor) {
    bool fits = shape_fits(shape, tensor->shape) || is_part_of(variable, tensor);
    if (variable->is_converted || (fits && dtype_equal(variable->dtype, tensor->dtype)))
      return true;
  }
  Text name;
  if (!variable_name(variable, &name, error)) return false;
  if (!tensor)
    return fail(error, FAULT_GRAPH_MISMATCH, "the graph declares '%s', which is absent",
                shown(name).text);
  return fail(error, FAULT_GRAPH_MISMATCH,
              "the graph declares '%s' as %s %s, but it is saved as %s %s", shown(name).text,
              variable->dtype->name, shape_shown(shape).text, tensor->dtype->name,
              shape_shown(tensor->shape).text);
}

bool checkpoint_check_graph(const Checkpoint *checkpoint, Error *error) {
  size_t n_declared = 0, n_wrong = 0;
  Error first;
  for (size_t i = 0; i < checkpoint->variables.count; i++) {
    Variable *variable = checkpoint->variables.items[i];
    if (!variable->is_in_graph) continue;
    n_declared++;
    if (variable_check_saved(variable, error)) continue;
    if (error->fault != FAULT_GRAPH_MISMATCH) return false;
    if (n_wrong == 0) first = *error;
    n_wrong++;
  }
  if (n_wrong == 0) return true;
  error_set(error, FAULT_GRAPH_MISMATCH, "%zu of its %zu variables don't fit: %.900s", n_wrong,
            n_declared, first.message);
  error_blame(error, checkpoint->name, (Text){0});
  return false;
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
