#include "analysis/pairing.h"

#include "model/object_graph.h"
#include "model/variable.h"

typedef struct {
  Checkpoint *sides[2];
  Tensor **partners[2]; // by each tensor's place in its checkpoint
  Arena arena;
  Error *error;
} Matching;

static size_t place_of(const Tensor *tensor) {
  const NameIndex *names = &tensor->owner->by_name;
  const NameEntry *entry = name_index_find(names, tensor->name);
  while (tensor->owner->tensors.items[entry->value] != tensor)
    entry = name_index_next(names, entry);
  return entry->value;
}

static Tensor **partner(const Matching *matching, int side, const Tensor *tensor) {
  return &matching->partners[side][place_of(tensor)];
}

static bool try_pair(const Matching *matching, Tensor *a, Tensor *b) {
  if (!a || !b || *partner(matching, 0, a) || *partner(matching, 1, b)) return false;
  *partner(matching, 0, a) = b;
  *partner(matching, 1, b) = a;
  return true;
}

// A name under an owner, as one key. Its `data` is NULL if memory ran out.
static Text key_of(Matching *matching, const void *owner, Text name) {
  char *key = NEW(&matching->arena, char, sizeof owner + name.size, matching->error);
  if (!key) return (Text){0};
  memcpy(key, &owner, sizeof owner);
  memcpy(key + sizeof owner, name.data, name.size);
  return (Text){key, sizeof owner + name.size};
}

static bool index_under(Matching *matching, NameIndex *index, const void *owner, Text name,
                        size_t value) {
  Text key = key_of(matching, owner, name);
  return key.data && name_index_add(index, &matching->arena, key, value, matching->error);
}

static bool walk_together(Matching *matching) {
  const ObjectGraph *a = matching->sides[0]->graph, *b = matching->sides[1]->graph;
  if (a->n_nodes == 0 || b->n_nodes == 0) return true;
  NameIndex edges = {0};
  for (const ObjectNode *node = b->nodes; node < b->nodes + b->n_nodes; node++)
    for (size_t i = 0; i < node->n_children; i++)
      if (!index_under(matching, &edges, node, node->children[i].name,
                       object_id(b, node->children[i].node)))
        return false;
  struct Step {
    const ObjectNode *a, *b;
  } *queue = NEW(&matching->arena, struct Step, a->n_nodes, matching->error);
  bool *seen_a =
      queue ? NEW(&matching->arena, bool, a->n_nodes + b->n_nodes, matching->error) : NULL;
  if (!seen_a) return false;
  bool *seen_b = seen_a + a->n_nodes;
  queue[0] = (struct Step){a->nodes, b->nodes};
  seen_a[0] = seen_b[0] = true;
  for (size_t next = 0, end = 1; next < end; next++) {
    struct Step step = queue[next];
    if (step.a->is_optimizer || step.b->is_optimizer) continue;
    if (step.a->variable && step.b->variable)
      try_pair(matching, step.a->variable->tensor, step.b->variable->tensor);
    for (const ObjectEdge *edge = step.a->children; edge < step.a->children + step.a->n_children;
         edge++) {
      Text key = key_of(matching, step.b, edge->name);
      if (!key.data) return false;
      const NameEntry *twin = name_index_find(&edges, key);
      if (!twin || seen_a[object_id(a, edge->node)] || seen_b[twin->value]) continue;
      seen_a[object_id(a, edge->node)] = seen_b[twin->value] = true;
      queue[end++] = (struct Step){edge->node, &b->nodes[twin->value]};
    }
  }
  return true;
}

static bool pair_slots(Matching *matching) {
  const Checkpoint *a = matching->sides[0], *b = matching->sides[1];
  NameIndex slots = {0};
  for (size_t i = 0; i < b->variables.count; i++) {
    const Variable *slot = b->variables.items[i];
    if (slot->slot_of && !index_under(matching, &slots, slot->slot_of, slot->slot, i)) return false;
  }
  for (size_t i = 0; i < a->variables.count; i++) {
    const Variable *slot = a->variables.items[i];
    if (!slot->slot_of || !slot->tensor) continue;
    Text key = key_of(matching, *partner(matching, 0, slot->slot_of), slot->slot);
    if (!key.data) return false;
    const NameEntry *entry = name_index_find(&slots, key);
    while (entry && !try_pair(matching, slot->tensor, b->variables.items[entry->value]->tensor))
      entry = name_index_next(&slots, entry);
  }
  return true;
}

static bool index_names(Matching *matching, const Checkpoint *side, NameIndex *names) {
  for (size_t i = 0; i < side->variables.count; i++) {
    Variable *variable = side->variables.items[i];
    Text name;
    if (!variable_name(variable, &name, matching->error) ||
        (name.data && variable->tensor && variable->role != ROLE_COPY &&
         !name_index_add(names, &matching->arena, name, i, matching->error)))
      return false;
  }
  return true;
}

static bool pair_unique_names(Matching *matching) {
  const Checkpoint *a = matching->sides[0], *b = matching->sides[1];
  NameIndex names_a = {0}, names_b = {0};
  if (!index_names(matching, a, &names_a) || !index_names(matching, b, &names_b)) return false;
  for (size_t i = 0; i < names_a.entries.count; i++) {
    Text name = names_a.entries.items[i].name;
    const NameEntry *in_a = name_index_find(&names_a, name),
                    *in_b = name_index_find(&names_b, name);
    if (in_b && !in_a->next && !in_b->next)
      try_pair(matching, a->variables.items[in_a->value]->tensor,
               b->variables.items[in_b->value]->tensor);
  }
  return true;
}

// Variables of one name, and tensors that store none, where their keys agree.
static void pair_equal_keys(const Matching *matching) {
  for (size_t i = 0; i < matching->sides[0]->tensors.count; i++) {
    Tensor *a = matching->sides[0]->tensors.items[i],
           *b = checkpoint_find(matching->sides[1], a->name);
    if (!b || !a->variable != !b->variable) continue;
    const Variable *x = a->variable, *y = b->variable;
    if (!x || text_equal(x->name.data ? x->name : x->path, y->name.data ? y->name : y->path))
      try_pair(matching, a, b);
  }
}

static bool pair_by_graphs(Matching *matching) {
  if (!walk_together(matching) || !pair_slots(matching) || !pair_unique_names(matching))
    return false;
  // Again, for the slots of variables that only their names have paired.
  if (!pair_slots(matching)) return false;
  pair_equal_keys(matching);
  return true;
}

// Where a name is repeated, the first goes with the first, and so on.
static bool pair_by_name(Matching *matching) {
  const Checkpoint *a = matching->sides[0], *b = matching->sides[1];
  for (size_t i = 0; i < a->tensors.count; i++) {
    const NameEntry *in_a = name_index_find(&a->by_name, a->tensors.items[i]->name);
    if (in_a->value != i) continue;
    for (const NameEntry *in_b = name_index_find(&b->by_name, in_a->name); in_a && in_b;
         in_a = name_index_next(&a->by_name, in_a), in_b = name_index_next(&b->by_name, in_b)) {
      matching->partners[0][in_a->value] = b->tensors.items[in_b->value];
      matching->partners[1][in_b->value] = a->tensors.items[in_a->value];
    }
  }
  return true;
}

static bool is_object_based(const Checkpoint *checkpoint) {
  return !checkpoint->only && checkpoint_find(checkpoint, TEXT(OBJECT_GRAPH_KEY));
}

static bool match(Matching *matching) {
  Checkpoint *a = matching->sides[0], *b = matching->sides[1];
  for (int side = 0; side < 2; side++)
    if (!checkpoint_index(matching->sides[side], matching->error) ||
        !(matching->partners[side] = NEW(&matching->arena, Tensor *,
                                         matching->sides[side]->tensors.count, matching->error)))
      return false;
  if (!is_object_based(a) || !is_object_based(b)) return pair_by_name(matching);
  return checkpoint_load_variables(a, matching->error) &&
         checkpoint_load_variables(b, matching->error) &&
         (a->graph && b->graph ? pair_by_graphs(matching) : pair_by_name(matching));
}

bool pair_tensors(Checkpoint *a, Checkpoint *b, Arena *arena, Pairs *pairs, Error *error) {
  if (a->only && b->only) return APPEND(arena, *pairs, ((Pair){a->only, b->only}), error);
  Matching matching = {{a, b}, .error = error};
  bool ok = match(&matching);
  for (size_t i = 0; ok && i < a->tensors.count; i++)
    ok = APPEND(arena, *pairs, ((Pair){a->tensors.items[i], matching.partners[0][i]}), error);
  for (size_t i = 0; ok && i < b->tensors.count; i++)
    ok = matching.partners[1][i] ||
         APPEND(arena, *pairs, ((Pair){NULL, b->tensors.items[i]}), error);
  arena_free(&matching.arena);
  return ok;
}
