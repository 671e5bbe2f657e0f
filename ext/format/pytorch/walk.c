#include "format/pytorch/walk.h"

#include "format/pytorch/array.h"
#include "format/pytorch/key.h"
#include "format/pytorch/optimizer.h"
#include "format/pytorch/tensor.h"
#include "model/roles.h"

typedef struct {
  TorchFile *torch;
  Buffer name; // each part is followed by a dot
  int depth;
  Role role;         // of the tensors here, if their place implies one
  bool is_lightning; // so that the model is what is under "state_dict", and nothing else
  // Users have stored refs of version 1, which named a few things otherwise. If the walk meets one,
  // it is made again by those rules, for the former tensors.
  bool has_new_names, uses_former_names;
  uint64_t n_visits, n_repeats;
  Error *error;
} Walk;

static bool visit(Walk *walk, Pickled *value);

// Only such a value can be a tensor, or hold one.
static bool is_compound(const Pickled *value) {
  return pickled_has_items(value) || value->kind == PICKLE_PERSISTENT;
}

static bool leads_to_optimizer(const Pickled *key, const Pickled *value) {
  Text name = pickled_text(key);
  if (!name.data || !pickled_has_items(value)) return false;
  return !torch_is_tensor(value) && names_an_optimizer(name);
}

// Version 1 named any other key by its position.
static bool was_always_spelt(const Pickled *key) {
  if (!key) return true;
  PickleKind kind = key->kind;
  return kind == PICKLE_STRING || kind == PICKLE_INT || kind == PICKLE_BOOL || kind == PICKLE_NONE;
}

static bool visit_under(Walk *walk, const Pickled *key, size_t position, Pickled *value) {
  if (!is_compound(value)) return visit(walk, value);
  size_t name_size = walk->name.size;
  Role outer_role = walk->role;
  if (!was_always_spelt(key)) {
    walk->has_new_names = true;
    if (walk->uses_former_names) key = NULL;
  }
  torch_spell_key(&walk->name, key, position);
  buffer_add_byte(&walk->name, '.');
  bool is_top_of_lightning = walk->is_lightning && walk->depth == 1;
  if (is_top_of_lightning && !text_is(pickled_text(key), "state_dict")) walk->role = ROLE_OTHER;
  if (leads_to_optimizer(key, value)) walk->role = ROLE_OPTIMIZER;
  bool ok = visit(walk, value);
  walk->name.size = name_size;
  walk->role = outer_role;
  return ok;
}

static bool visit_pairs(Walk *walk, const Pickled *dict, bool are_attributes) {
  // A module's state_dict leaves these out of its names too.
  static const char *const unnamed[] = {"_modules", "_parameters", "_buffers", NULL};
  for (size_t i = 0; i < dict->items.count; i += 2) {
    Pickled *key = dict->items.items[i], *value = dict->items.items[i + 1];
    bool is_unnamed = are_attributes && text_is_any(pickled_text(key), unnamed);
    bool ok = is_unnamed ? visit(walk, value) : visit_under(walk, key, i / 2, value);
    // A whole pickled optimizer keys its state by the parameters themselves.
    if (!ok || !visit_under(walk, NULL, i / 2, key)) return false;
  }
  return true;
}

// Python 2 gives an OrderedDict its items as a list of pairs.
static bool visit_listed_pairs(Walk *walk, const Pickled *list) {
  for (size_t i = 0; i < list->items.count; i++) {
    Pickled *item = list->items.items[i];
    bool is_pair = pickled_item(item, 1) != NULL;
    bool ok = is_pair ? visit_under(walk, item->items.items[0], i, item->items.items[1])
                      : visit(walk, item);
    if (!ok) return false;
  }
  return true;
}

static bool visit_arguments(Walk *walk, const Pickled *object) {
  Text maker = pickled_maker(object);
  Pickled *first = (Pickled *)pickled_item(object->arguments, 0);
  if (text_is(maker, "collections.OrderedDict") && pickled_is(first, PICKLE_LIST))
    return visit_listed_pairs(walk, first);
  // TorchScript wraps a list or a dict in a call that gives its type.
  if (first && text_starts(maker, "torch.jit._pickle.")) return visit(walk, first);
  // An fx module passes its attributes to the function that rebuilds it.
  bool is_fx = first && text_starts(maker, "torch.fx.") && pickled_get(first, "_modules");
  walk->has_new_names |= is_fx;
  if (is_fx && !walk->uses_former_names) return visit_pairs(walk, first, true);
  return visit(walk, object->arguments);
}

// NULL unless the object is a compiled module that is made from the one that it wraps.
static Pickled *module_compiled_by(const Pickled *object) {
  if (!text_is(pickled_maker(object), "torch._dynamo.eval_frame.OptimizedModule")) return NULL;
  return (Pickled *)pickled_item(object->arguments, 0);
}

static bool visit_object(Walk *walk, const Pickled *object) {
  static const Pickled wrapped_key = {.kind = PICKLE_STRING, .text = {"_orig_mod", 9}};
  Pickled *wrapped = module_compiled_by(object);
  walk->has_new_names |= wrapped != NULL;
  if (wrapped && !walk->uses_former_names) return visit_under(walk, &wrapped_key, 0, wrapped);
  if (!visit_arguments(walk, object) || !visit_pairs(walk, object, false)) return false;
  if (pickled_is(object->state, PICKLE_DICT)) return visit_pairs(walk, object->state, true);
  return !object->state || visit(walk, object->state);
}

static bool is_optimizer_dict(const Pickled *value) {
  return pickled_get(value, "param_groups") && pickled_get(value, "state");
}

static bool is_optimizer(const Pickled *value) {
  if (is_optimizer_dict(value)) return true;
  return value->kind == PICKLE_OBJECT && is_optimizer_dict(value->state);
}

// As numpy.random.get_state() gives it, or a bit generator's `state`.
static bool is_numpy_random_state(const Pickled *value) {
  if (text_starts(pickled_maker(value), "numpy.random.")) return true;
  if (value->kind == PICKLE_LIST) return text_is(pickled_text(pickled_item(value, 0)), "MT19937");
  return pickled_is(pickled_get(value, "bit_generator"), PICKLE_STRING);
}

static bool visit_optimizer_dict(Walk *walk, const Pickled *dict) {
  size_t first = walk->torch->checkpoint->tensors.count;
  if (!visit_pairs(walk, dict, false)) return false;
  if (walk->uses_former_names) return true;
  return torch_note_slots(walk->torch, dict, first, walk->name.size, &walk->n_visits, walk->error);
}

static bool visit_tensor(Walk *walk, Pickled *value) {
  Pickled *former_parts = torch_former_parts(value);
  walk->has_new_names |= former_parts != NULL;
  if (walk->uses_former_names && former_parts) return visit(walk, former_parts);
  if (walk->uses_former_names && pickled_is_array(value)) return true;
  // A long name costs as much memory as several tensors.
  bool *is_listed = walk->uses_former_names ? &value->is_listed_formerly : &value->is_listed;
  if (*is_listed) walk->n_repeats += 1 + walk->name.size / 256;
  if (walk->n_repeats > MAX_PICKLE_REPEATS)
    return fail(walk->error, FAULT_LIMIT,
                "its pickle shares tensors under more names than the limit of %d",
                MAX_PICKLE_REPEATS);
  *is_listed = true;
  if (!buffer_ok(&walk->name, walk->error)) return false;
  Text name = buffer_text(&walk->name);
  text_drop(&name, ".");
  if (!torch_add_tensor(walk->torch, name, value, walk->role, walk->error)) return false;
  Pickled *attributes = torch_attributes(value);
  return !attributes || visit(walk, attributes);
}

static bool visit_inside(Walk *walk, Pickled *value) {
  if (torch_is_tensor(value)) return visit_tensor(walk, value);
  if (value->kind == PICKLE_PERSISTENT) return true;
  if (is_optimizer(value)) walk->role = ROLE_OPTIMIZER;
  if (is_numpy_random_state(value)) walk->role = ROLE_OTHER;
  if (value->kind == PICKLE_OBJECT) return visit_object(walk, value);
  if (is_optimizer_dict(value)) return visit_optimizer_dict(walk, value);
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
  if (!is_compound(value) || value->is_open || value->is_barren) return true;
  if (walk->depth == MAX_PICKLE_NESTING)
    return fail(walk->error, FAULT_LIMIT, "its pickle is nested deeper than the limit of %d",
                MAX_PICKLE_NESTING);
  const Checkpoint *checkpoint = walk->torch->checkpoint;
  size_t before = checkpoint->tensors.count;
  Role outer_role = walk->role;
  walk->depth++;
  value->is_open = true;
  bool ok = workers_proceed(checkpoint->workers, walk->error) && visit_inside(walk, value);
  value->is_open = false;
  value->is_barren = checkpoint->tensors.count == before;
  walk->depth--;
  walk->role = outer_role;
  return ok;
}

static bool walk_from(Walk *walk, Pickled *root, Text prefix) {
  buffer_add_text(&walk->name, prefix);
  bool ok = visit(walk, root);
  buffer_free(&walk->name);
  return ok;
}

// What is wrong with them matters only to a ref that names one.
static bool add_former_tensors(TorchFile *torch, Pickled *root, Text prefix, Error *error) {
  Checkpoint *checkpoint = torch->checkpoint;
  size_t n_listed = checkpoint->tensors.count;
  size_t n_flaws = checkpoint->flaws.count;
  Walk walk = {.torch = torch, .role = ROLE_OTHER, .uses_former_names = true, .error = error};
  if (!walk_from(&walk, root, prefix) && error_is_fatal(error)) return false;
  checkpoint->flaws.count = n_flaws;
  return checkpoint_retire_tensors(checkpoint, n_listed, error);
}

bool torch_add_tensors(TorchFile *torch, Pickled *root, Text prefix, Error *error) {
  Walk walk = {.torch = torch, .error = error};
  walk.is_lightning =
      pickled_get(root, "pytorch-lightning_version") && pickled_get(root, "state_dict");
  if (!walk_from(&walk, root, prefix)) return false;
  return !walk.has_new_names || add_former_tensors(torch, root, prefix, error);
}
