// Two nested models may each have a layer of the same name, so the values must agree too. And since
// any two new layers have the same biases, those of the whole layer must.
#include "format/keras/copies.h"

#include "io/path.h"
#include "model/variable.h"
#include "read/hash.h"

typedef struct {
  Arena arena;
  NameIndex names;      // of the model's weights
  NameIndex likenesses; // a name, a shape and a hash, of those whose names repeat
  NameIndex own_layers; // the groups that have a weight which is no copy
} Search;

static bool is_seen_before(Search *search, const Variable *variable, bool *is_seen, Error *error) {
  Tensor *tensor = variable->tensor;
  *is_seen = false;
  bool is_name_shared = name_index_find(&search->names, variable->name)->next;
  if (!is_name_shared || !tensor_has_values(tensor)) return true;
  Text likeness;
  if (!tensor_likeness(tensor, variable->name, &search->arena, &likeness, error)) return false;
  *is_seen = name_index_find(&search->likenesses, likeness);
  return *is_seen || name_index_add(&search->likenesses, &search->arena, likeness, 0, error);
}

static bool mark_copies(Search *search, Variables variables, Error *error) {
  for (size_t i = 0; i < variables.count; i++) {
    const Variable *variable = variables.items[i];
    if (variable->role != ROLE_MODEL) continue;
    if (!name_index_add(&search->names, &search->arena, variable->name, i, error)) return false;
  }
  for (size_t i = 0; i < search->names.entries.count; i++) {
    Variable *variable = variables.items[search->names.entries.items[i].value];
    Text layer = path_folder(variable->tensor->name);
    bool is_seen;
    if (!is_seen_before(search, variable, &is_seen, error)) return false;
    if (is_seen)
      variable->role = ROLE_COPY;
    else if (!name_index_add(&search->own_layers, &search->arena, layer, 0, error))
      return false;
  }
  for (size_t i = 0; i < search->names.entries.count; i++) {
    Variable *variable = variables.items[search->names.entries.items[i].value];
    if (name_index_find(&search->own_layers, path_folder(variable->tensor->name)))
      variable->role = ROLE_MODEL;
  }
  return true;
}

bool keras_mark_copies(Checkpoint *checkpoint, Error *error) {
  Search search = {0};
  bool ok = mark_copies(&search, checkpoint->variables, error);
  arena_free(&search.arena);
  return ok;
}
