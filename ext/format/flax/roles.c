#include "format/flax/roles.h"

#include "model/name_parts.h"
#include "model/slots.h"

// Keys deeper than this are taken to be a model's own, which keeps the work in step with the names.
enum { DEEPEST_KEY = 16 };

// One key of a name. `before` keeps the dot that ends it.
typedef struct {
  Text before, key, after;
} Place;

typedef struct {
  Checkpoint *checkpoint;
  bool has_collections; // the weights are under `params`, so what is beside that is something else
  Buffer name;
  Text optimizer;         // the keys before the latest slot
  const SlotRecord *lead; // the first record with those keys
} Tree;

static Place first_place(Text name) {
  Place place = {.before = text_head(name, 0), .after = name};
  place.key = name_take_part(&place.after);
  return place;
}

static Place next_place(Place place) {
  place.before.size = (size_t)(place.after.data - place.before.data);
  place.key = name_take_part(&place.after);
  return place;
}

static bool is_collection_of_weights(Text key) {
  return text_is(key, "params") || text_is(key, "batch_stats");
}

// The whole key must say so: a tree of bare weights may have a layer called `optimizer_head`.
static bool is_optimizer_key(Text key) {
  static const char *const endings[] = {"opt_state", "opt_states",      "optim_state",
                                        "optimizer", "optimizer_state", "param_states"};
  for (size_t i = 0; i < COUNT(endings); i++)
    if (text_ends(key, endings[i])) return true;
  return text_starts(key, "opt_state");
}

// The fields of optax's states that are trees in the form of the parameters.
static bool is_slot_key(Text key) {
  static const char *const slots[] = {"mu",        "nu",  "nu_max", "trace", "sum_of_squares",
                                      "e_g",       "e_x", "ema",    "v_row", "v_col",
                                      "acc_grads", "v",   NULL};
  return text_is_any(key, slots);
}

// NULL also if memory ran out, which the buffer remembers.
static Tensor *find_joined(Tree *tree, Text start, Text end) {
  tree->name.size = 0;
  buffer_add_text(&tree->name, start);
  buffer_add_text(&tree->name, end);
  return checkpoint_find(tree->checkpoint, buffer_text(&tree->name));
}

static bool has_counter(Tree *tree, Text state) {
  static const char *const counters[] = {"count", "count.value", "mini_step", "mini_step.value"};
  for (size_t i = 0; i < COUNT(counters); i++) {
    const Tensor *count = find_joined(tree, state, text_of(counters[i]));
    if (count) return count->shape.rank == 0 && dtype_is_integer(count->dtype);
  }
  return false;
}

// Momentum, Adagrad, RMSProp and Adadelta count nothing. Such a field is in a
// numbered link of a chain. A model's layers may be numbered too, so the chain must be saved alone,
// or under a key that is short for an optimizer.
static bool is_in_chain(Place place) {
  static const char *const fields[] = {"trace", "sum_of_squares", "nu", "e_g", "e_x", NULL};
  static const char *const words[] = {"opt", "optim", "tx", NULL};
  if (!text_is_any(place.key, fields)) return false;
  Text chain = place.before;
  if (!text_drop(&chain, ".") || text_drop_digits(&chain).size == 0) return false;
  return is_digit(place.before.data[0]) || name_find_word(chain, words).data;
}

// An optax state under a key of the user's own, or under none, is known by its step counter.
static bool is_optax_field(Tree *tree, Place place) {
  if (!is_slot_key(place.key) && !text_is(place.key, "hyperparams")) return false;
  return has_counter(tree, place.before) || is_in_chain(place);
}

// What NNX's attention keeps while it decodes, among its weights.
static bool is_attention_cache(Text key) {
  return text_is(key, "cached_key") || text_is(key, "cached_value");
}

// A generator's key is a few words of 32 bits, and NNX keeps a count beside it.
static bool is_generator(const Tensor *tensor) {
  static const char *const words[] = {"rng", "rngs", "prng", "key", "keys", NULL};
  return tensor->dtype == DTYPE(UINT32) && name_find_word(tensor->name, words).data;
}

static bool is_beside_weights(const Tensor *tensor) {
  static const char *const keys[] = {"cache",   "intermediates", "perturbations",
                                     "metrics", "dynamic_scale", NULL};
  return tensor->shape.rank == 0 || text_is_any(first_place(tensor->name).key, keys);
}

// Older optimizers hold the model: flax.optim's as `target`, and NNX's as `model`.
static Role role_under_optimizer(Tree *tree, Tensor *tensor, Place place) {
  Text inner = next_place(place).key;
  if (!text_is(place.key, "optimizer")) return ROLE_OPTIMIZER;
  if (text_is(inner, "target")) return ROLE_MODEL;
  if (!text_is(inner, "model")) return ROLE_OPTIMIZER;
  const Tensor *weight = find_joined(tree, place.before, place.after);
  return weight && shape_equal(weight->shape, tensor->shape) ? ROLE_COPY : ROLE_MODEL;
}

// The outermost key that means something decides. `place` is left there.
static Role role_of(Tree *tree, Tensor *tensor, Place *place) {
  if (is_generator(tensor)) return ROLE_OTHER;
  for (int depth = 0; depth < DEEPEST_KEY; depth++) {
    if (is_collection_of_weights(place->key)) return ROLE_MODEL;
    if (is_optimizer_key(place->key)) return role_under_optimizer(tree, tensor, *place);
    if (is_optax_field(tree, *place)) return ROLE_OPTIMIZER;
    if (is_attention_cache(place->key)) return ROLE_OTHER;
    if (place->after.size == 0) break;
    *place = next_place(*place);
  }
  if (tree->has_collections && is_beside_weights(tensor)) return ROLE_OTHER;
  bool may_be_counter = tensor->shape.rank == 0 || dtype_is_integer(tensor->dtype);
  return may_be_counter ? ROLE_UNSET : ROLE_MODEL;
}

static bool record_slot(Tree *tree, Tensor *tensor, Place place, Error *error) {
  while (place.after.size && !is_slot_key(place.key)) place = next_place(place);
  if (place.after.size == 0) return true;
  SlotRecord *record = NEW(&tree->checkpoint->arena, SlotRecord, 1, error);
  if (!record) return false;
  if (!tree->lead || !text_equal(tree->optimizer, place.before)) tree->lead = record;
  tree->optimizer = place.before;
  *record = (SlotRecord){.optimizer = tree->lead, .parameter = place.after, .slot = place.key};
  tensor->slot = record;
  return true;
}

static bool assign_role(Tree *tree, Tensor *tensor, Error *error) {
  Place place = first_place(tensor->name);
  tensor->role = (uint8_t)role_of(tree, tensor, &place);
  if (!buffer_ok(&tree->name, error)) return false;
  return tensor->role != ROLE_OPTIMIZER || record_slot(tree, tensor, place, error);
}

bool jax_assign_roles(Checkpoint *checkpoint, Error *error) {
  Tree tree = {.checkpoint = checkpoint};
  for (size_t i = 0; i < checkpoint->tensors.count; i++)
    tree.has_collections |= text_starts(checkpoint->tensors.items[i]->name, "params.");
  bool ok = true;
  for (size_t i = 0; ok && i < checkpoint->tensors.count; i++)
    ok = workers_proceed(checkpoint->workers, error) &&
         assign_role(&tree, checkpoint->tensors.items[i], error);
  buffer_free(&tree.name);
  return ok;
}
