#include "analysis/pairing.h"

#include "model/object_graph.h"
#include "model/variable.h"

typedef struct {
  Checkpoint *sides[2];
  Tensor **partners[2]; // by each tensor's place in its checkpoint
  Pairing pairing;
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

// A node of each graph, reached by the same names.
typedef struct {
  const ObjectNode *a, *b;
} Twins;

typedef struct {
  NameIndex edges_of_b;
  Twins *queue;
  size_t n_queued;
  bool *seen_a, *seen_b;
} Walk;

static bool index_edges(Matching *matching, const ObjectGraph *graph, NameIndex *edges) {
  for (const ObjectNode *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++) {
    for (size_t i = 0; i < node->n_children; i++) {
      const ObjectEdge *edge = &node->children[i];
      if (!index_under(matching, edges, node, edge->name, object_id(graph, edge->node)))
        return false;
    }
  }
  return true;
}

static bool queue_children(Matching *matching, Walk *walk, Twins parents) {
  const ObjectGraph *a = matching->sides[0]->graph, *b = matching->sides[1]->graph;
  for (size_t i = 0; i < parents.a->n_children; i++) {
    const ObjectEdge *edge = &parents.a->children[i];
    Text key = key_of(matching, parents.b, edge->name);
    if (!key.data) return false;
    const NameEntry *twin = name_index_find(&walk->edges_of_b, key);
    if (!twin || walk->seen_a[object_id(a, edge->node)] || walk->seen_b[twin->value]) continue;
    walk->seen_a[object_id(a, edge->node)] = true;
    walk->seen_b[twin->value] = true;
    walk->queue[walk->n_queued++] = (Twins){edge->node, &b->nodes[twin->value]};
  }
  return true;
}

static bool is_copy(const Variable *variable) { return variable && variable->role == ROLE_COPY; }

// A Keras 3 export lists its copies in another order each time.
static bool goes_by_place(const Matching *matching, Twins twins) {
  if (!twins.a->variable || !twins.b->variable) return false;
  bool are_copies = is_copy(twins.a->variable) && is_copy(twins.b->variable);
  return !are_copies || matching->pairing == PAIR_AS_RESTORED;
}

// Breadth first, from the two roots.
static bool walk_together(Matching *matching) {
  const ObjectGraph *a = matching->sides[0]->graph, *b = matching->sides[1]->graph;
  if (a->n_nodes == 0 || b->n_nodes == 0) return true;
  Walk walk = {0};
  if (!index_edges(matching, b, &walk.edges_of_b)) return false;
  walk.queue = NEW(&matching->arena, Twins, a->n_nodes, matching->error);
  if (!walk.queue) return false;
  walk.seen_a = NEW(&matching->arena, bool, a->n_nodes + b->n_nodes, matching->error);
  if (!walk.seen_a) return false;
  walk.seen_b = walk.seen_a + a->n_nodes;

  walk.queue[walk.n_queued++] = (Twins){a->nodes, b->nodes};
  walk.seen_a[0] = walk.seen_b[0] = true;
  for (size_t next = 0; next < walk.n_queued; next++) {
    Twins twins = walk.queue[next];
    // An optimizer lists variables by their positions, which a change to the model shifts.
    bool is_optimizer = twins.a->is_optimizer || twins.b->is_optimizer;
    if (is_optimizer && matching->pairing != PAIR_AS_RESTORED) continue;
    if (goes_by_place(matching, twins))
      try_pair(matching, twins.a->variable->tensor, twins.b->variable->tensor);
    if (!queue_children(matching, &walk, twins)) return false;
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
    if (!variable_name(variable, &name, matching->error)) return false;
    if (!name.data || !variable->tensor || variable->role == ROLE_COPY) continue;
    if (!name_index_add(names, &matching->arena, name, i, matching->error)) return false;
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

static Text name_or_path(const Variable *variable) {
  return variable->name.data ? variable->name : variable->path;
}

static bool store_alike(const Matching *matching, const Tensor *a, const Tensor *b) {
  if (!a->variable || !b->variable) return a->variable == b->variable;
  if (matching->pairing == PAIR_AS_RESTORED) return false;
  return text_equal(name_or_path(a->variable), name_or_path(b->variable));
}

// Variables of one name, and tensors that store none, where their keys agree.
static void pair_equal_keys(const Matching *matching) {
  for (size_t i = 0; i < matching->sides[0]->tensors.count; i++) {
    Tensor *a = matching->sides[0]->tensors.items[i];
    Tensor *b = checkpoint_find(matching->sides[1], a->name);
    if (b && store_alike(matching, a, b)) try_pair(matching, a, b);
  }
}

// Adds what a tensor must share with its partner; nothing if it is to have none.
typedef void Describer(Buffer *likeness, const Tensor *tensor);

// The likeness is left empty for a tensor that has a partner.
static bool describe_leftover(Matching *matching, int side, size_t place, Describer *describe,
                              Buffer *likeness) {
  likeness->size = 0;
  if (!matching->partners[side][place])
    describe(likeness, matching->sides[side]->tensors.items[place]);
  return buffer_ok(likeness, matching->error);
}

static bool index_leftovers(Matching *matching, Describer *describe, Buffer *likeness,
                            NameIndex *index) {
  for (size_t i = 0; i < matching->sides[1]->tensors.count; i++) {
    Text key;
    if (!describe_leftover(matching, 1, i, describe, likeness)) return false;
    if (likeness->size == 0) continue;
    if (!arena_text(&matching->arena, buffer_text(likeness), &key, matching->error)) return false;
    if (!name_index_add(index, &matching->arena, key, i, matching->error)) return false;
  }
  return true;
}

static bool take_leftovers(Matching *matching, Describer *describe, Buffer *likeness,
                           const NameIndex *index) {
  const Checkpoint *a = matching->sides[0], *b = matching->sides[1];
  // For the first entry of each likeness, the last that was taken.
  const NameEntry **taken =
      NEW(&matching->arena, const NameEntry *, index->entries.count, matching->error);
  if (!taken) return false;
  for (size_t i = 0; i < a->tensors.count; i++) {
    if (!describe_leftover(matching, 0, i, describe, likeness)) return false;
    const NameEntry *first = name_index_find(index, buffer_text(likeness));
    if (!first) continue;
    const NameEntry **last = &taken[first - index->entries.items];
    const NameEntry *next = *last ? name_index_next(index, *last) : first;
    if (!next) continue;
    *last = next;
    matching->partners[0][i] = b->tensors.items[next->value];
    matching->partners[1][next->value] = a->tensors.items[i];
  }
  return true;
}

// Of those that have no partner and are alike, the first goes with the first, and so on.
static bool pair_leftovers(Matching *matching, Describer *describe) {
  Buffer likeness = {0};
  NameIndex index = {0};
  bool ok = index_leftovers(matching, describe, &likeness, &index);
  if (ok && index.entries.count) ok = take_leftovers(matching, describe, &likeness, &index);
  buffer_free(&likeness);
  return ok;
}

static void describe_by_checksum(Buffer *likeness, const Tensor *tensor) {
  const Variable *variable = tensor->variable;
  if (!variable || !variable->name.data) return;
  if (tensor->n_pieces != 1 || !tensor->pieces->has_crc) return;
  buffer_add(likeness, &tensor->pieces->crc, sizeof tensor->pieces->crc);
  buffer_add(likeness, &tensor->shape.rank, sizeof tensor->shape.rank);
  buffer_add(likeness, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
  buffer_add_text(likeness, variable->name);
}

static void describe_saved_variable(Buffer *likeness, const Tensor *tensor) {
  if (!is_copy(tensor->variable)) describe_by_checksum(likeness, tensor);
}

static void describe_saved_copy(Buffer *likeness, const Tensor *tensor) {
  if (is_copy(tensor->variable)) describe_by_checksum(likeness, tensor);
}

static void describe_unmoved_copy(Buffer *likeness, const Tensor *tensor) {
  describe_saved_copy(likeness, tensor);
  if (likeness->size) buffer_add_text(likeness, tensor->name);
}

static void describe_named_copy(Buffer *likeness, const Tensor *tensor) {
  if (is_copy(tensor->variable)) buffer_add_text(likeness, tensor->variable->name);
}

// Names may repeat, so the surest pairs are made first.
static bool pair_copies(Matching *matching) {
  return pair_leftovers(matching, describe_unmoved_copy) &&
         pair_leftovers(matching, describe_saved_copy) &&
         pair_leftovers(matching, describe_named_copy);
}

static bool is_traced(Text name) { return text_starts(name, "__inference_"); }

void add_untraced_name(Buffer *out, Text name) {
  Text function = text_head(name, strcspn(name.data, "/"));
  Text node = text_from(name, function.size);
  if (is_traced(name)) text_drop_digits(&function);
  buffer_add_text(out, function);
  buffer_add_text(out, node);
}

static void describe_traced_constant(Buffer *likeness, const Tensor *tensor) {
  if (is_traced(tensor->name)) add_untraced_name(likeness, tensor->name);
}

static bool pair_by_graphs(Matching *matching) {
  if (!walk_together(matching) || !pair_slots(matching)) return false;
  if (matching->pairing == PAIR_AS_RESTORED) {
    pair_equal_keys(matching);
    return true;
  }
  if (!pair_copies(matching)) return false;
  // Slots again, for those of variables that only their names have paired.
  if (!pair_unique_names(matching) || !pair_slots(matching)) return false;
  pair_equal_keys(matching);
  return pair_leftovers(matching, describe_saved_variable);
}

// Where a name is repeated, the first goes with the first, and so on.
static void pair_by_name(Matching *matching) {
  const Checkpoint *a = matching->sides[0], *b = matching->sides[1];
  for (size_t i = 0; i < a->tensors.count; i++) {
    const NameEntry *in_a = name_index_find(&a->by_name, a->tensors.items[i]->name);
    if (in_a->value != i) continue;
    const NameEntry *in_b = name_index_find(&b->by_name, in_a->name);
    while (in_a && in_b) {
      matching->partners[0][in_a->value] = b->tensors.items[in_b->value];
      matching->partners[1][in_b->value] = a->tensors.items[in_a->value];
      in_a = name_index_next(&a->by_name, in_a);
      in_b = name_index_next(&b->by_name, in_b);
    }
  }
}

static bool is_object_based(const Checkpoint *checkpoint) {
  return checkpoint_find(checkpoint, TEXT(OBJECT_GRAPH_KEY));
}

static bool match_checkpoints(Matching *matching) {
  Checkpoint *a = matching->sides[0], *b = matching->sides[1];
  Error *error = matching->error;
  if (!checkpoint_index(a, error) || !checkpoint_index(b, error)) return false;
  if (is_object_based(a) && is_object_based(b)) {
    if (!checkpoint_load_variables(a, error) || !checkpoint_load_variables(b, error)) return false;
    if (a->graph && b->graph) return pair_by_graphs(matching);
  }
  pair_by_name(matching);
  return pair_leftovers(matching, describe_traced_constant);
}

// A ref goes with another ref, whatever their names, or with a checkpoint's first of its name.
static bool match_ref(Matching *matching, int side, Tensor *tensor, const Contents *other) {
  Tensor *found = other->ref ? other->ref->tensor : NULL;
  if (!found && !contents_find(other, tensor->name, 0, &found, matching->error)) return false;
  if (!found) return true;
  matching->partners[side][0] = found;
  matching->partners[1 - side][other->ref ? 0 : place_of(found)] = tensor;
  return true;
}

static bool match(Matching *matching, const Contents *a, const Contents *b) {
  size_t count = a->tensors.count + b->tensors.count;
  matching->partners[0] = NEW(&matching->arena, Tensor *, count, matching->error);
  if (!matching->partners[0]) return false;
  matching->partners[1] = matching->partners[0] + a->tensors.count;
  if (a->ref) return match_ref(matching, 0, a->ref->tensor, b);
  if (b->ref) return match_ref(matching, 1, b->ref->tensor, a);
  return match_checkpoints(matching);
}

bool pair_tensors(const Contents *a, const Contents *b, Pairing pairing, Arena *arena, Pairs *pairs,
                  Error *error) {
  Matching matching = {{a->checkpoint, b->checkpoint}, .pairing = pairing, .error = error};
  bool ok = match(&matching, a, b);
  for (size_t i = 0; ok && i < a->tensors.count; i++) {
    Pair pair = {a->tensors.items[i], matching.partners[0][i]};
    ok = APPEND(arena, *pairs, pair, error);
  }
  for (size_t i = 0; ok && i < b->tensors.count; i++) {
    Pair added = {NULL, b->tensors.items[i]};
    if (!matching.partners[1][i]) ok = APPEND(arena, *pairs, added, error);
  }
  arena_free(&matching.arena);
  return ok;
}
