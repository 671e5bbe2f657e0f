#include "model/slots.h"

// Beyond these a model is not looked for, which keeps the work in step with the tensors.
enum { DEEPEST_PREFIX = 8, MOST_PREFIXES = 256 };

typedef struct {
  Checkpoint *checkpoint;
  Arena arena;
  NameIndex endings; // of the weights' names, from the start or from a dot, to their tensors
  Buffer name;
} Linker;

static bool has_role(const Tensor *tensor, Role role) {
  return tensor && tensor->variable && tensor->variable->role == role;
}

static bool index_endings(Linker *linker, Error *error) {
  const Checkpoint *checkpoint = linker->checkpoint;
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    const Tensor *tensor = checkpoint->tensors.items[i];
    if (!has_role(tensor, ROLE_MODEL)) continue;
    Text ending = tensor->name;
    for (int depth = 0; depth <= DEEPEST_PREFIX; depth++) {
      if (!name_index_add(&linker->endings, &linker->arena, ending, i, error)) return false;
      const char *dot = memchr(ending.data, '.', ending.size);
      if (!dot) break;
      ending = text_from(ending, (size_t)(dot - ending.data) + 1);
    }
  }
  return true;
}

// NULL if there is no weight of that name that the state could be for.
static Tensor *weight_under(Linker *linker, Text prefix, const Tensor *state) {
  static const char *const same_shaped[] = {"exp_avg", "momentum_buffer", "square_avg", "mu",
                                            "nu",      "trace",           NULL};
  linker->name.size = 0;
  buffer_add_text(&linker->name, prefix);
  buffer_add_text(&linker->name, state->slot->parameter);
  Tensor *weight = checkpoint_find(linker->checkpoint, buffer_text(&linker->name));
  if (!weight || has_role(weight, ROLE_OPTIMIZER)) return NULL;
  bool must_fit = text_is_any(state->slot->slot, same_shaped);
  return must_fit && !shape_equal(weight->shape, state->shape) ? NULL : weight;
}

static bool has_every_parameter(Linker *linker, Text prefix, TensorList states) {
  for (size_t i = 0; i < states.count; i++)
    if (states.items[i]->slot && !weight_under(linker, prefix, states.items[i])) return false;
  return true;
}

// The longest name of a weight, which the fewest others are likely to end in.
static const NameEntry *find_anchor(const Linker *linker, TensorList states) {
  const NameEntry *anchor = NULL;
  for (size_t i = 0; i < states.count; i++) {
    const SlotRecord *record = states.items[i]->slot;
    if (!record || (anchor && record->parameter.size <= anchor->name.size)) continue;
    const NameEntry *entry = name_index_find(&linker->endings, record->parameter);
    if (entry) anchor = entry;
  }
  return anchor;
}

// The one prefix under which all the parameters are. Its `data` is NULL if none or several fit.
static Text find_prefix(Linker *linker, TensorList states) {
  Text found = {0};
  const NameEntry *entry = find_anchor(linker, states);
  for (int n_tried = 0; entry; entry = name_index_next(&linker->endings, entry)) {
    if (++n_tried > MOST_PREFIXES) return (Text){0};
    Text name = linker->checkpoint->tensors.items[entry->value]->name;
    Text prefix = text_head(name, name.size - entry->name.size);
    if (!has_every_parameter(linker, prefix, states)) continue;
    if (found.data) return (Text){0};
    found = prefix;
  }
  return found;
}

static void link_optimizer(Linker *linker, TensorList states) {
  Text prefix = find_prefix(linker, states);
  for (size_t i = 0; i < states.count; i++) {
    const Tensor *state = states.items[i];
    if (!state->slot || !state->variable) continue;
    state->variable->slot = state->slot->slot;
    if (prefix.data) state->variable->slot_of = weight_under(linker, prefix, state);
  }
}

// The tensors from `first`, which has a record, up to those of another optimizer.
static TensorList states_from(const Checkpoint *checkpoint, size_t first) {
  TensorList states = {checkpoint->tensors.items + first, 1};
  for (; first + states.count < checkpoint->tensors.count; states.count++) {
    const SlotRecord *record = states.items[states.count]->slot;
    if (record && record->optimizer != states.items[0]->slot->optimizer) break;
  }
  return states;
}

bool link_recorded_slots(Checkpoint *checkpoint, Error *error) {
  size_t at = 0;
  while (at < checkpoint->tensors.count && !checkpoint->tensors.items[at]->slot) at++;
  if (at == checkpoint->tensors.count) return true;
  Linker linker = {.checkpoint = checkpoint};
  bool ok = index_endings(&linker, error);
  while (ok && at < checkpoint->tensors.count) {
    TensorList states = states_from(checkpoint, at);
    link_optimizer(&linker, states);
    at += states.count;
    ok = buffer_ok(&linker.name, error) && workers_proceed(checkpoint->workers, error);
  }
  buffer_free(&linker.name);
  arena_free(&linker.arena);
  return ok;
}
