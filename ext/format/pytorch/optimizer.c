#include "format/pytorch/optimizer.h"

#include "format/pytorch/key.h"
#include "model/slots.h"

typedef struct {
  Arena arena;
  NameIndex by_id; // to places in `names`
  LIST(Text) names;
} Parameters;

static bool add_parameter(TorchFile *torch, Parameters *parameters, const Pickled *id, Text name,
                          Error *error) {
  Arena *arena = &parameters->arena;
  torch->key.size = 0;
  torch_spell_key(&torch->key, id, 0);
  Text spelt;
  if (!buffer_ok(&torch->key, error) || !arena_text(arena, buffer_text(&torch->key), &spelt, error))
    return false;
  return name_index_add(&parameters->by_id, arena, spelt, parameters->names.count, error) &&
         APPEND(arena, parameters->names, name, error);
}

static bool add_group(TorchFile *torch, Parameters *parameters, const Pickled *group,
                      uint64_t *n_visits, Error *error) {
  if (!pickled_is(group, PICKLE_DICT)) return true;
  *n_visits += group->items.count;
  const Pickled *ids = pickled_get(group, "params"), *names = pickled_get(group, "param_names");
  if (!names) names = ids;
  if (!pickled_is(ids, PICKLE_LIST) || !pickled_is(names, PICKLE_LIST)) return true;
  if (names->items.count != ids->items.count) return true;
  *n_visits += ids->items.count;
  for (size_t i = 0; i < ids->items.count; i++) {
    const Pickled *id = ids->items.items[i];
    Text name = pickled_text(names->items.items[i]);
    bool is_named = name.data && (id->kind == PICKLE_INT || id->kind == PICKLE_STRING);
    if (is_named && !add_parameter(torch, parameters, id, name, error)) return false;
  }
  return true;
}

// `path` is "ID.SLOT". Either may hold dots, but as a rule only one of them does.
static const NameEntry *find_parameter(const Parameters *parameters, Text path) {
  const char *dots[] = {memrchr(path.data, '.', path.size), memchr(path.data, '.', path.size)};
  for (size_t i = 0; i < COUNT(dots) && dots[i]; i++) {
    Text id = text_head(path, (size_t)(dots[i] - path.data));
    const NameEntry *entry = name_index_find(&parameters->by_id, id);
    if (entry) return entry;
  }
  return NULL;
}

static bool note_slot(const Parameters *parameters, Tensor *tensor, size_t prefix_size,
                      const Tensor *first, Error *error) {
  if (tensor->slot || tensor->name.size < prefix_size) return true;
  Text path = text_from(tensor->name, prefix_size);
  const NameEntry *entry = text_take(&path, "state.") ? find_parameter(parameters, path) : NULL;
  if (!entry) return true;
  Arena *arena = &tensor->owner->arena;
  SlotRecord record = {.optimizer = first, .slot = text_from(path, entry->name.size + 1)};
  if (!arena_text(arena, parameters->names.items[entry->value], &record.parameter, error))
    return false;
  tensor->slot = arena_copy(arena, &record, sizeof record, error);
  return tensor->slot != NULL;
}

bool torch_note_slots(TorchFile *torch, const Pickled *dict, size_t first, size_t prefix_size,
                      uint64_t *n_visits, Error *error) {
  const Checkpoint *checkpoint = torch->checkpoint;
  const Pickled *groups = pickled_get(dict, "param_groups");
  Parameters parameters = {.arena = {.limit = MAX_PARSED_BYTES}};
  bool ok = true;
  for (size_t i = 0; ok && pickled_item(groups, i) && *n_visits <= MAX_PICKLE_VISITS; i++) {
    ++*n_visits;
    ok = add_group(torch, &parameters, pickled_item(groups, i), n_visits, error);
  }
  Tensor **tensors = checkpoint->tensors.items;
  for (size_t i = first; ok && parameters.names.count && i < checkpoint->tensors.count; i++)
    ok = note_slot(&parameters, tensors[i], prefix_size, tensors[first], error);
  arena_free(&parameters.arena);
  return ok;
}
