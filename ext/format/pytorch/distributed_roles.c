// The nested dicts of a state are saved flat, under their keys joined with dots. An optimizer's
// are PREFIX.state.PARAMETER.SLOT and PREFIX.param_groups...; docs/roles.md has the rules.
#include "format/pytorch/distributed.h"
#include "model/roles.h"
#include "model/slots.h"

// No state is nested so deeply. It keeps the work in step with the tensors.
enum { DEEPEST_KEY = 8 };

typedef struct {
  Arena *arena;
  NameIndex optimizers; // their prefixes, each with its last dot
  NameIndex paths;      // from names to places among the items of `planner_data`
} Layout;

// Moves `at` to the next part of the name. False if there is none.
static bool next_part(Text name, size_t *at) {
  const char *dot = memchr(name.data + *at, '.', name.size - *at);
  if (dot) *at = (size_t)(dot - name.data) + 1;
  return dot != NULL;
}

static bool note_if_groups(Layout *layout, Text name, Error *error) {
  size_t at = 0;
  for (int depth = 0; depth < DEEPEST_KEY; depth++) {
    Text prefix = text_head(name, at), rest = text_from(name, at);
    if (text_is(rest, "param_groups") || text_starts(rest, "param_groups.")) {
      if (name_index_find(&layout->optimizers, prefix)) return true;
      return name_index_add(&layout->optimizers, layout->arena, prefix, 0, error);
    }
    if (!next_part(name, &at)) break;
  }
  return true;
}

// NULL unless the name is under one. `rest` is then what follows its prefix.
static const NameEntry *find_optimizer(const Layout *layout, Text name, Text *rest) {
  size_t at = 0;
  for (int depth = 0; depth < DEEPEST_KEY; depth++) {
    *rest = text_from(name, at);
    bool is_its_own = text_starts(*rest, "state.") || text_starts(*rest, "param_groups.");
    const NameEntry *entry =
        is_its_own ? name_index_find(&layout->optimizers, text_head(name, at)) : NULL;
    if (entry) return entry;
    if (!next_part(name, &at)) break;
  }
  return NULL;
}

// An optimizer's own state_dict() numbers the parameters, and so doesn't say which they are.
static bool note_slot(Tensor *tensor, Text path, const void *optimizer, Error *error) {
  if (!text_take(&path, "state.")) return true;
  const char *dot = memrchr(path.data, '.', path.size);
  if (!dot) return true;
  Text parameter = text_head(path, (size_t)(dot - path.data));
  Text unnumbered = parameter;
  text_drop_digits(&unnumbered);
  if (unnumbered.size == 0) return true;
  SlotRecord record = {optimizer, parameter, text_from(path, parameter.size + 1)};
  tensor->slot = arena_copy(&tensor->owner->arena, &record, sizeof record, error);
  return tensor->slot != NULL;
}

// A model's own names are single keys, however many dots they have. So the keys before the last
// are the trainer's.
static Role role_of_keys(const Pickled *keys) {
  static const char *const others[] = {"train_state", "trainer_state", "dataloader",  "data_loader",
                                       "scheduler",   "scaler",        "grad_scaler", NULL};
  for (size_t i = 0; i < DEEPEST_KEY && pickled_item(keys, i + 1); i++) {
    Text key = pickled_text(pickled_item(keys, i));
    if (!key.data || key.size > MAX_NAME_BYTES) continue;
    if (names_an_optimizer(key) || text_is(key, "optim")) return ROLE_OPTIMIZER;
    if (names_trainer_state(key) || text_is_any(key, others)) return ROLE_OTHER;
  }
  return ROLE_UNSET;
}

static bool index_names(Layout *layout, const Pickled *entries, const Pickled *paths,
                        Error *error) {
  for (size_t i = 0; i < entries->items.count; i += 2)
    if (!note_if_groups(layout, pickled_text(entries->items.items[i]), error)) return false;
  for (size_t i = 0; pickled_is(paths, PICKLE_DICT) && i < paths->items.count; i += 2) {
    Text name = pickled_text(paths->items.items[i]);
    if (!name.data || name.size > MAX_NAME_BYTES) continue;
    if (!name_index_add(&layout->paths, layout->arena, name, i + 1, error)) return false;
  }
  return true;
}

bool distributed_assign_roles(TorchFile *torch, size_t first, const Pickled *entries,
                              const Pickled *paths, Error *error) {
  Checkpoint *checkpoint = torch->checkpoint;
  Layout layout = {.arena = &torch->scratch};
  if (!index_names(&layout, entries, paths, error)) return false;
  // Only their addresses matter, which tell the optimizers apart.
  const char *marks = NEW(&checkpoint->arena, char, layout.optimizers.entries.count, error);
  if (!marks) return false;
  for (size_t i = first; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    const NameEntry *path = name_index_find(&layout.paths, tensor->name);
    if (path) tensor->role = role_of_keys(paths->items.items[path->value]);
    Text rest;
    const NameEntry *optimizer = find_optimizer(&layout, tensor->name, &rest);
    if (!optimizer) continue;
    tensor->role = ROLE_OPTIMIZER;
    const char *mark = marks + (optimizer - layout.optimizers.entries.items);
    if (!note_slot(tensor, rest, mark, error)) return false;
  }
  return true;
}
