// Finds the tensors in a pickle, and names each by the keys and indices that lead to it.
#include "format/pytorch/pytorch.h"
#include "model/roles.h"

typedef struct {
  TorchFile *torch;
  Buffer name; // each part is followed by a dot
  int depth;
  bool in_optimizer;
  uint64_t n_visits, n_repeats;
  Error *error;
} Walk;

static bool visit(Walk *walk, Pickled *value);

static bool visit_under(Walk *walk, const Pickled *key, size_t position, Pickled *value) {
  size_t size = walk->name.size;
  PickleKind kind = key ? key->kind : PICKLE_LIST;
  bool was_in_optimizer = walk->in_optimizer;
  if (value->kind < PICKLE_LIST) return visit(walk, value);
  if (kind == PICKLE_STRING) {
    buffer_add_text(&walk->name, text_head(key->text, min_u64(key->text.size, MAX_NAME_BYTES + 1)));
    walk->in_optimizer |= pickled_has_items(value) && !torch_is_tensor(value, &(Pickled *){NULL}) &&
                          names_an_optimizer(key->text);
  } else if (kind == PICKLE_BOOL || kind == PICKLE_NONE) {
    buffer_add_text(&walk->name, text_of(kind == PICKLE_NONE ? "None"
                                         : key->integer      ? "True"
                                                             : "False"));
  } else {
    buffer_add_decimal(&walk->name, kind == PICKLE_INT ? key->integer : (int64_t)position);
  }
  buffer_add_byte(&walk->name, '.');
  bool ok = visit(walk, value);
  walk->name.size = size;
  walk->in_optimizer = was_in_optimizer;
  return ok;
}

static bool visit_pairs(Walk *walk, const Pickled *dict, bool are_attributes) {
  static const char *const unnamed[] = {"_modules", "_parameters", "_buffers", NULL};
  for (size_t i = 0; i < dict->items.count; i += 2) {
    Pickled *key = dict->items.items[i], *value = dict->items.items[i + 1];
    bool is_unnamed =
        are_attributes && key->kind == PICKLE_STRING && text_is_any(key->text, unnamed);
    // A whole pickled optimizer keys its state by the parameters themselves.
    if (!(is_unnamed ? visit(walk, value) : visit_under(walk, key, i / 2, value)) ||
        !visit_under(walk, NULL, i / 2, key))
      return false;
  }
  return true;
}

// Python 2 gives an OrderedDict its items as a list of pairs.
static bool visit_listed_pairs(Walk *walk, const Pickled *list) {
  for (size_t i = 0; pickled_item(list, i); i++) {
    const Pickled *pair = pickled_item(list, i);
    if (!(pickled_item(pair, 1) ? visit_under(walk, pair->items.items[0], i, pair->items.items[1])
                                : visit(walk, list->items.items[i])))
      return false;
  }
  return true;
}

static bool visit_object(Walk *walk, const Pickled *object) {
  Text maker = pickled_maker(object);
  Pickled *first = (Pickled *)pickled_item(object->arguments, 0), *state = object->state;
  bool ok = text_is(maker, "collections.OrderedDict") && pickled_is(first, PICKLE_LIST)
                ? visit_listed_pairs(walk, first)
            : first && text_starts(maker, "torch.jit._pickle.") ? visit(walk, first)
                                                                : visit(walk, object->arguments);
  if (!ok || !visit_pairs(walk, object, false)) return false;
  return !state ||
         (state->kind == PICKLE_DICT ? visit_pairs(walk, state, true) : visit(walk, state));
}

static bool is_optimizer_dict(const Pickled *value) {
  return pickled_get(value, "param_groups") && pickled_get(value, "state");
}

static bool visit_inside(Walk *walk, Pickled *value) {
  Pickled *extras;
  if (torch_is_tensor(value, &extras)) {
    // A long name costs as much memory as several tensors.
    if (value->is_listed && (walk->n_repeats += 1 + walk->name.size / 256) > MAX_PICKLE_REPEATS)
      return fail(walk->error, FAULT_LIMIT,
                  "its pickle shares tensors under more names than the limit of %d",
                  MAX_PICKLE_REPEATS);
    value->is_listed = true;
    Text name = buffer_text(&walk->name);
    text_drop(&name, ".");
    return buffer_ok(&walk->name, walk->error) &&
           torch_add_tensor(walk->torch, name, value, walk->in_optimizer, walk->error) &&
           (!extras || visit(walk, extras));
  }
  if (value->kind == PICKLE_PERSISTENT) return true;
  walk->in_optimizer |=
      is_optimizer_dict(value) || (value->kind == PICKLE_OBJECT && is_optimizer_dict(value->state));
  if (value->kind == PICKLE_OBJECT) return visit_object(walk, value);
  if (value->kind == PICKLE_DICT) return visit_pairs(walk, value, false);
  for (size_t i = 0; i < value->items.count; i++)
    if (!visit_under(walk, NULL, i, value->items.items[i])) return false;
  return true;
}

// What holds no tensor is walked once, however often it is shared.
static bool visit(Walk *walk, Pickled *value) {
  if (++walk->n_visits > MAX_PICKLE_VISITS)
    return fail(walk->error, FAULT_LIMIT, "its pickle unfolds to more values than the limit of %d",
                MAX_PICKLE_VISITS);
  if (value->kind < PICKLE_LIST || value->is_open || value->is_barren) return true;
  if (walk->depth == MAX_PICKLE_NESTING)
    return fail(walk->error, FAULT_LIMIT, "its pickle is nested deeper than the limit of %d",
                MAX_PICKLE_NESTING);
  const Checkpoint *checkpoint = walk->torch->checkpoint;
  size_t before = checkpoint->tensors.count;
  bool was_in_optimizer = walk->in_optimizer;
  walk->depth++;
  value->is_open = true;
  bool ok = workers_proceed(checkpoint->workers, walk->error) && visit_inside(walk, value);
  value->is_open = false;
  value->is_barren = checkpoint->tensors.count == before;
  walk->depth--;
  walk->in_optimizer = was_in_optimizer;
  return ok;
}

bool torch_add_tensors(TorchFile *torch, Pickled *root, Text prefix, Error *error) {
  Walk walk = {.torch = torch, .error = error};
  buffer_add_text(&walk.name, prefix);
  bool ok = visit(&walk, root);
  buffer_free(&walk.name);
  return ok;
}
