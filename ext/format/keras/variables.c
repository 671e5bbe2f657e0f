// The old layout has a group for each layer, which lists its datasets under the names that Keras
// shows. The new one has PATH/vars/N, where PATH is of attributes and classes, and names only the
// layer.
#include "format/keras/variables.h"

#include "format/keras/copies.h"
#include "io/path.h"
#include "model/roles.h"
#include "model/variable.h"

static Text text_at(const TextsByPath *map, Text path) {
  const NameEntry *entry = name_index_find(&map->places, path);
  return entry ? map->texts.items[entry->value] : (Text){0};
}

// TensorFlow's names end in ":0". The copy is NUL-terminated.
static bool set_name(Variable *variable, Text name, Error *error) {
  text_drop(&name, ":0");
  return arena_text(&variable->owner->arena, name, &variable->name, error);
}

static bool is_numbered_weight(Text path) {
  bool has_number = text_drop_digits(&path).size > 0;
  return has_number && (text_is(path, "vars/") || text_ends(path, "/vars/"));
}

static bool find_in_group(const Checkpoint *checkpoint, Text group, const char *name,
                          Tensor **tensor, Error *error) {
  Buffer path = {0};
  buffer_add_text(&path, group);
  buffer_printf(&path, "/%s", name);
  bool ok = buffer_ok(&path, error);
  *tensor = ok ? checkpoint_find(checkpoint, buffer_text(&path)) : NULL;
  buffer_free(&path);
  return ok;
}

// An optimizer is under whatever attribute held it, and its first variable counts its steps. A
// layer may have such a counter too, but is then in a list of layers, or has nothing else.
static bool role_of_group(const Checkpoint *checkpoint, Text group, Role *role, Error *error) {
  Text owner = path_folder(group);
  Tensor *first, *second;
  if (!find_in_group(checkpoint, group, "0", &first, error)) return false;
  if (!find_in_group(checkpoint, group, "1", &second, error)) return false;
  Text list = path_base(path_folder(owner));
  bool is_layer = text_is(group, "vars") || text_is(list, "layers") ||
                  text_is(list, "_layer_checkpoint_dependencies");
  bool counts_steps = first && first->shape.rank == 0 && first->dtype->kind == KIND_SIGNED;
  bool has_state = counts_steps && (second || names_an_optimizer(path_base(owner)));
  if (text_is(owner, "optimizer") || (has_state && !is_layer))
    *role = ROLE_OPTIMIZER;
  else
    *role = text_is(list, "metrics") ? ROLE_OTHER : ROLE_MODEL;
  return true;
}

static bool describe_numbered(Variable *variable, Error *error) {
  Checkpoint *checkpoint = variable->owner;
  const KerasState *state = checkpoint->state;
  Text path = variable->tensor->name, group = path_folder(path);
  Text layer = text_at(&state->layer_names, group);
  variable->name = path;
  if (layer.data) {
    const char *name =
        arena_printf(&checkpoint->arena, error, "%s/%s", layer.data, path_base(path).data);
    if (!name) return false;
    variable->name = text_of(name);
  }
  return role_of_group(checkpoint, group, &variable->role, error);
}

static Role role_of_listed(Text path) {
  return text_starts(path, "optimizer_weights/") ? ROLE_OPTIMIZER : ROLE_MODEL;
}

// A dataset that is no weight is `other` beside Keras's weights. Without those, its name decides.
static bool describe(Variable *variable, bool has_weights, Error *error) {
  const KerasState *state = variable->owner->state;
  const Tensor *tensor = variable->tensor;
  Text listed = text_at(&state->weight_names, tensor->name);
  if (!listed.data && is_numbered_weight(tensor->name)) return describe_numbered(variable, error);
  if (!dtype_may_hold_numbers(tensor->dtype))
    variable->role = ROLE_OTHER;
  else if (listed.data)
    variable->role = role_of_listed(tensor->name);
  else
    variable->role = has_weights ? ROLE_OTHER : ROLE_UNSET;
  return set_name(variable, listed.data ? listed : tensor->name, error);
}

// Keras fails to load a file that lacks a weight which one of its layers lists.
static bool add_absent_weights(Checkpoint *checkpoint, const TextsByPath *listed, Error *error) {
  for (size_t i = 0; i < listed->places.entries.count; i++) {
    const NameEntry *entry = &listed->places.entries.items[i];
    if (checkpoint_find(checkpoint, entry->name)) continue;
    Variable *variable = checkpoint_add_variable(checkpoint, NULL, error);
    if (!variable || !set_name(variable, listed->texts.items[entry->value], error)) return false;
    variable->role = role_of_listed(entry->name);
    variable->should_be_saved = true;
    variable->is_in_graph = true;
  }
  return true;
}

static bool has_keras_weights(const Checkpoint *checkpoint, const KerasState *state) {
  for (size_t i = 0; i < checkpoint->tensors.count; i++)
    if (is_numbered_weight(checkpoint->tensors.items[i]->name)) return true;
  return state->weight_names.texts.count > 0;
}

bool keras_add_variables(Checkpoint *checkpoint, Error *error) {
  const KerasState *state = checkpoint->state;
  checkpoint->records_variables = true;
  if (!state) return true;
  bool has_weights = has_keras_weights(checkpoint, state);
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Variable *variable = checkpoint_add_variable(checkpoint, checkpoint->tensors.items[i], error);
    if (!variable || !describe(variable, has_weights, error)) return false;
  }
  // Only the old layout stores a shared layer twice.
  if (state->weight_names.texts.count && !keras_mark_copies(checkpoint, error)) return false;
  return add_absent_weights(checkpoint, &state->weight_names, error);
}
