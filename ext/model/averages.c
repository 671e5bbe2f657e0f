// A word in a name is not enough: EMA is also a kind of layer, and an average may be all that a
// file holds. So a scope with such a word counts only if most of it mirrors weights outside it.
#include "model/averages.h"

#include "model/name_parts.h"
#include "model/object_graph.h"

// How many parts of a name may come before the model's own, as in "state_dict.model.module.".
enum { MOST_OUTER_PARTS = 3 };

// In "state_dict.model_ema.fc.weight": "state_dict.model_ema", "ema" and "fc.weight".
typedef struct {
  Text scope; // `data` is NULL if the name has no such word
  Text word, rest;
} Split;

typedef struct {
  Variable *variable;
  Text name;
  Split split;
} Weight;

typedef struct {
  uint64_t n_weights, n_mirrored;
} Tally;

typedef struct {
  Arena arena;
  LIST(Weight) weights;
  NameIndex outside; // the likenesses of the weights in no such scope
  NameIndex scopes;  // to places in `tallies`
  LIST(Tally) tallies;
  Buffer likeness;
  Error *error;
} Survey;

static bool is_number(Text part) { return text_drop_digits(&part).size && part.size == 0; }

static bool names_a_model(Text part) {
  static const char *const words[] = {"model", "net", "network", "dict", "params", "weights", NULL};
  return name_find_word(part, words).data;
}

// Layers are often named with the looser words, so those count only as in "swa_model".
static Text find_mark(Text part) {
  static const char *const marks[] = {"ema", "swa", "avg", "average", "averaged", "shadow", NULL};
  Text word = name_find_word(part, marks);
  bool is_mark = word.data && (text_equal_folded(word, TEXT("ema")) || names_a_model(part));
  return is_mark ? word : (Text){0};
}

static Split split_name(Text name) {
  Text rest = name;
  for (int depth = 0; depth <= MOST_OUTER_PARTS && rest.size; depth++) {
    Text part = name_take_part(&rest);
    if (is_number(part)) break; // what follows is in one of a list of layers
    Text word = find_mark(part);
    if (word.data)
      return (Split){text_head(name, (size_t)(part.data - name.data) + part.size), word, rest};
  }
  return (Split){0};
}

// Such as the `module` of PyTorch's AveragedModel.
static Text without_wrappers(Text name) {
  static const char *const wrappers[] = {"module",       "model",     "ema",    "ema_model",
                                         "state_dict",   "_orig_mod", "shadow", "params",
                                         "online_model", NULL};
  Text rest = name;
  while (text_is_any(name_take_part(&rest), wrappers) && rest.size) name = rest;
  return name;
}

static void start_likeness(Buffer *likeness, Shape shape) {
  likeness->size = 0;
  buffer_add(likeness, &shape.rank, sizeof shape.rank);
  if (shape.rank > 0) buffer_add(likeness, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
}

// An average's name may have lost its dots, or have underscores for them.
static void add_spelling(Buffer *likeness, Text name) {
  for (size_t i = 0; i < name.size; i++)
    if (is_letter(name.data[i]) || is_digit(name.data[i])) buffer_add_byte(likeness, name.data[i]);
}

static bool index_likeness(Survey *survey, Shape shape, Text name) {
  start_likeness(&survey->likeness, shape);
  add_spelling(&survey->likeness, name);
  if (!buffer_ok(&survey->likeness, survey->error)) return false;
  Text key = buffer_text(&survey->likeness);
  if (name_index_find(&survey->outside, key)) return true;
  return arena_text(&survey->arena, key, &key, survey->error) &&
         name_index_add(&survey->outside, &survey->arena, key, 0, survey->error);
}

// By its shape alone, and with each ending of its name that an average might repeat.
static bool index_outside(Survey *survey, const Weight *weight) {
  Shape shape = weight->variable->shape;
  Text name = weight->name;
  for (int depth = 0; depth <= MOST_OUTER_PARTS && name.size; depth++) {
    if (!index_likeness(survey, shape, name)) return false;
    name_take_part(&name);
  }
  return index_likeness(survey, shape, TEXT(""));
}

static bool is_outside(Survey *survey, Shape shape, Text start, Text end) {
  start_likeness(&survey->likeness, shape);
  add_spelling(&survey->likeness, start);
  add_spelling(&survey->likeness, end);
  return name_index_find(&survey->outside, buffer_text(&survey->likeness));
}

static bool is_mirrored(Survey *survey, const Weight *weight) {
  Shape shape = weight->variable->shape;
  Text name = weight->name, word = weight->split.word, rest = weight->split.rest;
  size_t word_at = (size_t)(word.data - name.data);
  if (is_outside(survey, shape, text_head(name, word_at), text_from(name, word_at + word.size)))
    return true;
  if (rest.size == 0) return false;
  // A plain list of tensors has only their shapes to show.
  if (is_number(name_last_part(rest))) return is_outside(survey, shape, TEXT(""), TEXT(""));
  // "ema_gate.weight" is a layer's, though some other layer has a `weight` of that shape.
  Text part = name_last_part(weight->split.scope);
  bool may_be_layer = part.size > word.size && !names_a_model(part);
  if (may_be_layer && name_last_part(rest).size == rest.size) return false;
  return is_outside(survey, shape, without_wrappers(rest), TEXT(""));
}

static Tally *tally_of(Survey *survey, Text scope) {
  const NameEntry *entry = name_index_find(&survey->scopes, scope);
  size_t place = entry ? entry->value : survey->tallies.count;
  if (!entry) {
    if (!APPEND(&survey->arena, survey->tallies, (Tally){0}, survey->error)) return NULL;
    if (!name_index_add(&survey->scopes, &survey->arena, scope, place, survey->error)) return NULL;
  }
  return &survey->tallies.items[place];
}

static bool is_decay(const Weight *weight) {
  return weight->variable->shape.rank == 0 && text_is(weight->split.rest, "decay");
}

static bool count_mirrored(Survey *survey, const Weight *weight) {
  Tally *tally = tally_of(survey, weight->split.scope);
  if (!tally) return false;
  tally->n_weights++;
  if (is_mirrored(survey, weight)) tally->n_mirrored++;
  return buffer_ok(&survey->likeness, survey->error);
}

static bool list_weights(Survey *survey, const Checkpoint *checkpoint) {
  for (size_t i = 0; i < checkpoint->variables.count; i++) {
    Weight weight = {.variable = checkpoint->variables.items[i]};
    // The model's weight is a copy if the average shares it, and was saved first.
    bool is_shared = weight.variable->role == ROLE_COPY && !weight.variable->node;
    if (weight.variable->role != ROLE_MODEL && !is_shared) continue;
    weight.name = weight.variable->name;
    const ObjectNode *node = weight.variable->node;
    if (node && !object_path(&survey->arena, node, &weight.name, survey->error)) return false;
    weight.split = split_name(weight.name);
    if (is_shared && weight.split.scope.data) continue;
    if (is_decay(&weight))
      weight.variable->role = ROLE_OTHER;
    else if (!APPEND(&survey->arena, survey->weights, weight, survey->error))
      return false;
  }
  return true;
}

static bool mark_averages(Survey *survey) {
  const Weight *weights = survey->weights.items;
  size_t count = survey->weights.count;
  for (size_t i = 0; i < count; i++)
    if (!weights[i].split.scope.data && !index_outside(survey, &weights[i])) return false;
  for (size_t i = 0; i < count; i++)
    if (weights[i].split.scope.data && !count_mirrored(survey, &weights[i])) return false;
  for (size_t i = 0; i < count; i++) {
    if (!weights[i].split.scope.data) continue;
    const Tally *tally = tally_of(survey, weights[i].split.scope);
    if (!tally) return false;
    if (tally->n_mirrored * 2 > tally->n_weights) weights[i].variable->role = ROLE_OTHER;
  }
  return true;
}

// Most checkpoints have none, and are spared the survey, and the spelling of their paths.
static bool has_any_mark(const Checkpoint *checkpoint) {
  const ObjectGraph *graph = checkpoint->graph;
  for (size_t i = 0; graph && i < graph->n_reached; i++)
    if (find_mark(graph->order[i]->name).data) return true;
  for (size_t i = 0; !graph && i < checkpoint->variables.count; i++) {
    const Variable *variable = checkpoint->variables.items[i];
    if (variable->role == ROLE_MODEL && split_name(variable->name).scope.data) return true;
  }
  return false;
}

bool set_aside_averages(Checkpoint *checkpoint, Error *error) {
  if (!has_any_mark(checkpoint)) return true;
  Survey survey = {.error = error};
  bool ok = list_weights(&survey, checkpoint) && mark_averages(&survey);
  buffer_free(&survey.likeness);
  arena_free(&survey.arena);
  return ok;
}
