#include "model/roles.h"

#include "io/path.h"
#include "model/averages.h"
#include "model/name_parts.h"
#include "model/object_graph.h"

// "Adam_1" is "Adam": TensorFlow numbers a name that is already taken.
static Text without_number(Text name) {
  Text stem = name;
  return text_drop_digits(&stem).size && text_drop(&stem, "_") ? stem : name;
}

// Counters, seeds and settings, wherever they are found.
static bool is_bookkeeping(const Variable *variable) {
  static const char *const names[] = {"global_step",
                                      "save_counter",
                                      "step",
                                      "epoch",
                                      "learning_rate",
                                      "lr",
                                      "rng_state",
                                      "seed_generator_state",
                                      "StateVar",
                                      "current_loss_scale",
                                      "loss_scale",
                                      "rnn_state",
                                      NULL};
  if (variable->dtype && variable->dtype->kind == KIND_STRING) return true;
  if (variable->dtype == DTYPE(VARIANT) || variable->dtype == DTYPE(RESOURCE)) return true;
  if (variable->trainable == 1 && variable->shape.rank != 0) return false;
  Text name = without_number(name_last_part(variable->name));
  bool is_state = text_ends(name, "_state") || text_is(name, "StateVar");
  bool is_single = variable->shape.rank <= 0 || shape_elements(variable->shape) == 1;
  return text_is_any(name, names) && (is_state || is_single);
}

// The state of PyTorch's generator for the CPU, or of NumPy's.
static bool has_size_of_random_state(const Variable *variable) {
  enum { TORCH_STATE_BYTES = 5056, TWISTER_WORDS = 624 };
  if (variable->shape.rank != 1 || text_contains(variable->name, "weight")) return false;
  if (variable->dtype == DTYPE(UINT8)) return variable->shape.dims[0] == TORCH_STATE_BYTES;
  return variable->dtype == DTYPE(UINT32) && variable->shape.dims[0] == TWISTER_WORDS;
}

// Scripts save their generators' states under names of their own, such as "rng.cuda.0".
static bool is_random_state(const Variable *variable) {
  static const char *const marks[] = {"rng", "RNG", "_seed", "generator_state"};
  static const char *const words[] = {"rng", "random", "seed", NULL};
  if (!variable->dtype || !dtype_is_integer(variable->dtype)) return false;
  for (size_t i = 0; i < COUNT(marks); i++)
    if (text_contains(variable->name, marks[i])) return true;
  return name_find_word(variable->name, words).data || has_size_of_random_state(variable);
}

bool hash_table_partner(const Tensor *tensor, Tensor **partner, Error *error) {
  Text table = tensor->name;
  bool is_keys = text_drop(&table, "-keys");
  *partner = NULL;
  if (!is_keys && !text_drop(&table, "-values")) return true;
  Buffer name = {0};
  buffer_add_text(&name, table);
  buffer_add_text(&name, is_keys ? TEXT("-values") : TEXT("-keys"));
  bool ok = buffer_ok(&name, error);
  if (ok) *partner = checkpoint_find(tensor->owner, buffer_text(&name));
  buffer_free(&name);
  return ok;
}

static bool is_integer_scalar(const Variable *variable) {
  return variable->shape.rank == 0 && variable->dtype && dtype_is_integer(variable->dtype);
}

bool names_an_optimizer(Text key) {
  // Not "opt" alone, which is also the name of a family of models.
  return text_contains(key, "optimizer") || text_contains(key, "optimiser") ||
         text_starts(key, "opt_state") || text_starts(key, "optim_state");
}

// By name: TF1, and the formats that record no variables.

static bool is_slot_name(Text name) {
  static const char *const slots[] = {
      "Adam",     "adam_m",   "adam_v",    "AdamW",
      "AdaMax",   "Adamax",   "Nadam",     "AMSGrad",
      "LAMB",     "Momentum", "MomentumW", "LARSOptimizer",
      "RMSProp",  "Adagrad",  "AdagradDA", "ProximalAdagrad",
      "Adadelta", "Ftrl",     "Adafactor", "ExponentialMovingAverage",
      NULL};
  return text_is_any(without_number(name), slots);
}

// A slot's name is its variable's, perhaps inside the scopes in which the optimizer was made.
static Tensor *find_served(const Checkpoint *checkpoint, Text stem) {
  for (;;) {
    Tensor *tensor = checkpoint_find(checkpoint, stem);
    const char *slash = memchr(stem.data, '/', stem.size);
    if (tensor || !slash) return tensor;
    stem = text_from(stem, (size_t)(slash - stem.data) + 1);
  }
}

// If the variable is an optimizer's slot, notes its name and the tensor that it serves.
static bool link_slot(const Checkpoint *checkpoint, Variable *variable, Text key) {
  Text slot = path_base(key);
  if (variable->trainable == 1 || slot.size == key.size) return false;
  Text stem = text_head(key, key.size - slot.size - 1);
  if (is_slot_name(slot)) {
    variable->slot_of = find_served(checkpoint, stem);
    if (!variable->slot_of) return false;
  } else {
    // An optimizer that the user has named: only the graph, in which it updates the variable,
    // tells its slot from a part of the model, such as a pruning mask.
    if (variable->trainable != 0 || !variable->is_applied) return false;
    Tensor *served = checkpoint_find(checkpoint, stem);
    if (!served || !variable->tensor || !shape_equal(served->shape, variable->tensor->shape))
      return false;
    variable->slot_of = served;
  }
  variable->slot = slot;
  return true;
}

static bool is_optimizer_state(const Variable *variable) {
  static const char *const parts[] = {"beta1_power",    "beta2_power",     "exp_avg", "exp_avg_sq",
                                      "max_exp_avg_sq", "momentum_buffer", NULL};
  static const char *const keras[] = {"Adam",   "SGD",   "RMSprop", "Adagrad", "Adadelta",
                                      "Adamax", "Nadam", "Ftrl",    NULL};
  Text name = variable->name;
  if (text_is_any(without_number(name_last_part(name)), parts)) return true;
  Text first = text_head(name, strcspn(name.data, "/."));
  if (first.size >= name.size) return false;
  if (names_an_optimizer(first) && variable->trainable != 1) return true;
  // Keras in graph mode keeps its optimizer's variables under training/Adam/.
  if (text_is(without_number(first), "training"))
    name = text_from(name, first.size + 1);
  else if (variable->shape.rank != 0)
    return false;
  return text_is_any(without_number(text_head(name, strcspn(name.data, "/"))), keras);
}

// Whether the weights are under a key of their own, as in a checkpoint of training.
static bool has_key_for_model(const Checkpoint *checkpoint) {
  static const char *const keys[] = {"model", "model_state", "net", "ema", NULL};
  for (size_t i = 0; i < checkpoint->variables.count; i++) {
    Text rest = checkpoint->variables.items[i]->name;
    Text key = name_take_part(&rest);
    if (rest.size && (text_is_any(key, keys) || text_ends(key, "state_dict"))) return true;
  }
  return false;
}

static bool names_a_score(Text key) {
  static const char *const scores[] = {"loss", "acc", "accuracy", "score", NULL};
  Text word = name_find_word(key, scores);
  bool ends_so = word.data && word.data + word.size == key.data + key.size;
  return ends_so || text_starts(key, "best_");
}

bool names_trainer_state(Text key) {
  static const char *const keys[] = {"callbacks",
                                     "hyper_parameters",
                                     "datamodule_hyper_parameters",
                                     "hparams",
                                     "loops",
                                     "lr_schedulers",
                                     "lr_scheduler",
                                     "param_schedulers",
                                     "scheduler_state_dict",
                                     "scaler_state_dict",
                                     "amp_scaler",
                                     "message_hub",
                                     "extra_state",
                                     "train_args",
                                     "train_metrics",
                                     "train_results",
                                     NULL};
  return text_is_any(key, keys);
}

static bool is_trainer_state(const Variable *variable) {
  Text rest = variable->name;
  Text key = name_take_part(&rest);
  if (names_trainer_state(key)) return true;
  bool is_single = variable->shape.rank >= 0 && shape_elements(variable->shape) == 1;
  return rest.size == 0 && is_single && names_a_score(key);
}

static bool role_by_name(Variable *variable, bool is_of_training, Role *role, Error *error) {
  Text key = variable->tensor ? variable->tensor->name : variable->name;
  bool is_setting = variable->shape.rank == 0 && variable->trainable == 0;
  Tensor *table_half = NULL;
  if (variable->tensor && !hash_table_partner(variable->tensor, &table_half, error)) return false;
  bool is_counter = is_bookkeeping(variable) || is_integer_scalar(variable);
  bool is_state = is_random_state(variable) || (is_of_training && is_trainer_state(variable));
  if (link_slot(variable->owner, variable, key) || is_optimizer_state(variable))
    *role = ROLE_OPTIMIZER;
  else if (is_counter || is_setting || is_state || table_half)
    *role = ROLE_OTHER;
  else
    *role = ROLE_MODEL;
  return true;
}

// What came first in the file may not be the model's. Its copy in the model is then the weight.
static bool promote_copies(Checkpoint *checkpoint, bool is_of_training, Error *error) {
  for (size_t i = 0; i < checkpoint->variables.count; i++) {
    Variable *copy = checkpoint->variables.items[i];
    if (copy->role != ROLE_COPY || !copy->tensor || !copy->tensor->original) continue;
    Variable *original = copy->tensor->original->variable;
    if (!original || original->role != ROLE_OTHER) continue;
    Role role;
    if (!role_by_name(copy, is_of_training, &role, error)) return false;
    if (role != ROLE_MODEL) continue;
    copy->role = ROLE_MODEL;
    original->role = ROLE_COPY;
  }
  return true;
}

bool assign_roles_by_name(Checkpoint *checkpoint, Error *error) {
  bool is_of_training = !checkpoint->records_variables && has_key_for_model(checkpoint);
  for (size_t i = 0; i < checkpoint->variables.count; i++) {
    Variable *variable = checkpoint->variables.items[i];
    if (variable->role != ROLE_UNSET) continue;
    if (!workers_proceed(checkpoint->workers, error)) return false;
    if (!role_by_name(variable, is_of_training, &variable->role, error)) return false;
  }
  // An average may share the model's frozen weights, so copies are settled after it too.
  return promote_copies(checkpoint, is_of_training, error) &&
         set_aside_averages(checkpoint, error) && promote_copies(checkpoint, is_of_training, error);
}

// By graph: TF2.

static bool is_metric(const ObjectNode *node) {
  static const char *const lists[] = {"metrics",          "_metrics",      "layer_metrics",
                                      "_compile_metrics", "_loss_tracker", NULL};
  if (text_is(node->identifier, "_tf_keras_metric")) return true;
  bool is_layer = object_child(node, "_inbound_nodes") || object_child(node, "kernel");
  if (node->variable || is_layer) return false;
  if (text_is_any(node->name, lists)) return true;
  return object_child(node, "total") && object_child(node, "count");
}

// What a stateful RNN carries from one batch to the next; NULL for any other node.
static const ObjectNode *rnn_states(const ObjectNode *node) {
  if (!object_child(node, "cell")) return NULL;
  const ObjectNode *states = object_child(node, "states");
  if (!states) states = object_child(node, "_states");
  // Keras 2 moves them in a SavedModel.
  const ObjectNode *api = states ? NULL : object_child(node, "keras_api");
  return api && api->parent == node ? object_child(api, "states") : states;
}

// A count in a Keras layer, such as Normalization's, is one of its weights.
static bool is_layer_weight(const Variable *variable) {
  const ObjectNode *owner = variable->node->parent;
  if (!owner || !owner->parent) return false;
  // Keras 2.
  if (text_starts(owner->name, "layer_with_weights-")) return true;
  if (text_is(owner->identifier, "_tf_keras_layer")) return true;
  // Keras 3, and its exports.
  if (text_is(owner->parent->name, "_operations")) return true;
  if (text_is(owner->parent->name, "_layers")) return true;
  return text_is(owner->name, "variables") && text_contains(variable->name, "/");
}

// Each node passes on to those below it the role that it implies, if any.
static Role implied_role(const ObjectNode *node, Role above) {
  if (node->is_optimizer) return ROLE_OPTIMIZER;
  // Keras 3's optimizer lists the model's weights, and may be all that leads to them.
  if (above == ROLE_OPTIMIZER && text_is(node->name, "_trainable_variables")) return ROLE_UNSET;
  if (above == ROLE_UNSET && node->parent && is_metric(node)) return ROLE_OTHER;
  return above;
}

static Role role_in_graph(const Variable *variable, Role implied) {
  const ObjectNode *node = variable->node;
  if (node->slot || implied == ROLE_OPTIMIZER) return ROLE_OPTIMIZER;
  if (implied == ROLE_OTHER || is_bookkeeping(variable)) return ROLE_OTHER;
  // tf.Variable has no name of its own by default, so the attribute's is tried too.
  Variable as_attribute = *variable;
  as_attribute.name = node->name;
  bool is_at_root = node->parent && !node->parent->parent;
  if (is_at_root && (is_bookkeeping(&as_attribute) || is_random_state(&as_attribute)))
    return ROLE_OTHER;
  return is_integer_scalar(variable) && !is_layer_weight(variable) ? ROLE_OTHER : ROLE_MODEL;
}

// A Keras 3 export saves the variables that its functions use a second time, in _all_variables.
static bool mark_copies(const ObjectGraph *graph, Error *error) {
  const ObjectNode *firsts = object_child(graph->nodes, "variables");
  const ObjectNode *seconds = object_child(graph->nodes, "_all_variables");
  if (!firsts || !seconds) return true;
  Arena arena = {0};
  NameIndex names = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < firsts->n_children; i++) {
    const Variable *first = firsts->children[i].node->variable;
    if (first) ok = name_index_add(&names, &arena, first->name, i, error);
  }
  for (size_t i = 0; ok && i < seconds->n_children; i++) {
    Variable *second = seconds->children[i].node->variable;
    if (!second || second->node->parent != seconds) continue;
    const NameEntry *first = name_index_find(&names, second->name);
    if (first && firsts->children[first->value].node->variable->role == ROLE_MODEL)
      second->role = ROLE_COPY;
  }
  arena_free(&arena);
  return ok;
}

bool assign_roles_by_graph(Checkpoint *checkpoint, Error *error) {
  ObjectGraph *graph = checkpoint->graph;
  if (!object_graph_walk(graph, &checkpoint->arena, error)) return false;
  Role *implied = NEW(&checkpoint->arena, Role, graph->n_nodes, error);
  if (!implied) return false;
  for (size_t i = 0; i < graph->n_reached; i++) {
    const ObjectNode *node = graph->order[i];
    Role above = node->parent ? implied[object_id(graph, node->parent)] : ROLE_UNSET;
    Role *own = &implied[object_id(graph, node)];
    if (*own == ROLE_UNSET) *own = implied_role(node, above);
    const ObjectNode *states = rnn_states(node);
    if (states) implied[object_id(graph, states)] = ROLE_OTHER;
  }
  for (size_t i = 0; i < checkpoint->variables.count; i++) {
    Variable *variable = checkpoint->variables.items[i];
    const ObjectSlot *slot = variable->node->slot;
    variable->role = role_in_graph(variable, implied[object_id(graph, variable->node)]);
    if (!slot) continue;
    variable->slot = slot->name;
    variable->slot_of = slot->original->variable ? slot->original->variable->tensor : NULL;
  }
  if (graph->n_nodes == 0) return true;
  return mark_copies(graph, error) && set_aside_averages(checkpoint, error);
}
