// The object graph of a new checkpoint: that of its sources, cut down to what is written.
#include <stdlib.h>

#include "checkpoint.pb-c.h"
#include "container/message.h"
#include "format/tensorflow/trackable.h"
#include "model/object_graph.h"
#include "model/variable.h"

typedef struct {
  Arena *arena;
  const Checkpoint *source; // the first that has a graph; the others' must be the same
  const ObjectGraph *graph;
  NameIndex new_names; // from a source's key to the items that hold its value
  WriteJob *job;
  bool makes_aliases;
  bool *is_placed;               // by item: the graph leads to it
  Tf__TrackableObject **objects; // by old id
  bool *is_kept;
  int32_t *new_ids;
  Error *error;
} Rewrite;

static bool same_node(const ObjectGraph *graph_a, const ObjectNode *a, const ObjectGraph *graph_b,
                      const ObjectNode *b) {
  bool same = a->n_children == b->n_children && a->n_attributes == b->n_attributes &&
              a->n_slots == b->n_slots;
  for (size_t i = 0; same && i < a->n_children; i++)
    same = text_equal(a->children[i].name, b->children[i].name) &&
           object_id(graph_a, a->children[i].node) == object_id(graph_b, b->children[i].node);
  for (size_t i = 0; same && i < a->n_attributes; i++)
    same = text_equal(a->attributes[i].key, b->attributes[i].key);
  return same;
}

static bool adopt_graph(Rewrite *rewrite, Checkpoint *source) {
  if (!checkpoint_index(source, rewrite->error)) return false;
  if (!checkpoint_find(source, TEXT(OBJECT_GRAPH_KEY))) return true;
  if (!checkpoint_load_variables(source, rewrite->error)) return false;
  if (!rewrite->graph) {
    rewrite->source = source;
    rewrite->graph = source->graph;
  }
  const ObjectGraph *a = rewrite->graph, *b = source->graph;
  if (!b || a == b) return true;
  bool same = a->n_nodes == b->n_nodes;
  for (size_t i = 0; same && i < a->n_nodes; i++)
    same = same_node(a, &a->nodes[i], b, &b->nodes[i]);
  return same || misuse(rewrite->error,
                        "the object graphs of %s and %s disagree, so that their keys may not mean "
                        "the same variables",
                        rewrite->source->name, source->name);
}

// If a value is written twice, the copy that keeps its key is the variable's.
static WriteItem *find_item(const Rewrite *rewrite, Text key) {
  WriteItem *items = rewrite->job->items, *found = NULL;
  for (const NameEntry *entry = name_index_find(&rewrite->new_names, key); entry;
       entry = name_index_next(&rewrite->new_names, entry))
    if (!found || text_equal(items[entry->value].name, key)) found = &items[entry->value];
  return found;
}

static int compare_with_name(const void *name, const void *item) {
  return text_compare(*(const Text *)name, ((const WriteItem *)item)->name);
}

static bool make_alias(Rewrite *rewrite, WriteItem *item, Text *alias) {
  if (!rewrite->makes_aliases)
    return misuse(rewrite->error,
                  "%s can't hold the renamed variable '%s' beside object-based keys, since "
                  "TensorFlow could not restore it: write tf-v2, or rename them all",
                  rewrite->job->writer->option, shown(item->name).text);
  size_t size = item->name.size + strlen(VALUE_KEY_ENDING);
  char *key = NEW(rewrite->arena, char, size + 1, rewrite->error);
  if (!key) return false;
  memcpy(key, item->name.data, item->name.size);
  memcpy(key + item->name.size, VALUE_KEY_ENDING, sizeof VALUE_KEY_ENDING);
  item->alias = (Text){key, size};
  *alias = item->alias;
  const WriteJob *job = rewrite->job;
  return !bsearch(alias, job->items, job->n_items, sizeof *item, compare_with_name) ||
         misuse(rewrite->error, "the name '%s' is needed as another's alias", shown(*alias).text);
}

// The key of a table or an iterator may be only the start of its tensors' keys.
static bool find_new_key(Rewrite *rewrite, const ObjectAttribute *old, Text *new_key) {
  static const char *const endings[] = {"-keys", "_STATE"};
  WriteItem *item = find_item(rewrite, old->key);
  *new_key = item ? item->name : (Text){0};
  if (item) {
    rewrite->is_placed[item - rewrite->job->items] = true;
    bool needs_alias =
        text_is(old->name, "VARIABLE_VALUE") && !text_ends(item->name, VALUE_KEY_ENDING);
    return !needs_alias || make_alias(rewrite, item, new_key);
  }
  for (size_t i = 0; !new_key->data && i < COUNT(endings); i++) {
    const char *longer = path_with(rewrite->arena, old->key, endings[i], rewrite->error);
    if (!longer) return false;
    item = find_item(rewrite, text_of(longer));
    Text name = item ? item->name : TEXT("");
    if (text_drop(&name, endings[i])) *new_key = name;
  }
  return true;
}

static void *new_messages(Rewrite *rewrite, const ProtobufCMessageDescriptor *type, size_t count) {
  return message_list(rewrite->arena, type, count, rewrite->error);
}

static bool keep_attributes(Rewrite *rewrite, const ObjectNode *node, Tf__TrackableObject *object) {
  object->attributes =
      new_messages(rewrite, &tf__serialized_tensor__descriptor, node->n_attributes);
  if (!object->attributes) return false;
  for (const ObjectAttribute *old = node->attributes; old < node->attributes + node->n_attributes;
       old++) {
    Text key;
    if (!find_new_key(rewrite, old, &key)) return false;
    if (!key.data) continue;
    Tf__SerializedTensor *attribute = object->attributes[object->n_attributes++];
    attribute->name = text_bytes(old->name);
    attribute->full_name = text_bytes(old->full_name);
    attribute->checkpoint_key = text_bytes(key);
  }
  if (!node->saver.size) return true;
  object->registered_saver =
      message_new(rewrite->arena, &tf__registered_saver__descriptor, rewrite->error);
  if (!object->registered_saver) return false;
  object->registered_saver->name = text_bytes(node->saver);
  object->registered_saver->object_name = text_bytes(node->saver_object);
  return true;
}

typedef LIST(const ObjectNode *) Nodes;

// Keeps all that leads to the nodes on the stack. An optimizer leads to the model's weights, but
// that is no reason to keep it, unless they can be reached in no other way.
static bool keep_ancestors(Rewrite *rewrite, Nodes *parents, Nodes *stack,
                           bool through_optimizers) {
  while (stack->count) {
    const Nodes *above = &parents[object_id(rewrite->graph, stack->items[--stack->count])];
    for (size_t i = 0; i < above->count; i++) {
      const ObjectNode *parent = above->items[i];
      bool *is_kept = &rewrite->is_kept[object_id(rewrite->graph, parent)];
      if (*is_kept || (!through_optimizers && (parent->is_optimizer || parent->needs_optimizer)))
        continue;
      *is_kept = true;
      if (!APPEND(rewrite->arena, *stack, parent, rewrite->error)) return false;
    }
  }
  return true;
}

static bool choose_nodes(Rewrite *rewrite) {
  const ObjectGraph *graph = rewrite->graph;
  Nodes *parents = NEW(rewrite->arena, Nodes, graph->n_nodes, rewrite->error), stack = {0};
  if (!parents) return false;
  bool needs_optimizers = false;
  for (const ObjectNode *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++) {
    for (size_t i = 0; i < node->n_children + node->n_slots; i++) {
      const ObjectNode *below = i < node->n_children ? node->children[i].node
                                                     : node->slots[i - node->n_children].variable;
      if (!APPEND(rewrite->arena, parents[object_id(graph, below)], node, rewrite->error))
        return false;
    }
    Tf__TrackableObject *object = rewrite->objects[object_id(graph, node)];
    if (!keep_attributes(rewrite, node, object)) return false;
    if (!object->n_attributes && !object->registered_saver) continue;
    rewrite->is_kept[object_id(graph, node)] = true;
    needs_optimizers |= node->needs_optimizer || node->slot;
    if (!APPEND(rewrite->arena, stack, node, rewrite->error)) return false;
  }
  return keep_ancestors(rewrite, parents, &stack, needs_optimizers);
}

// -1 for a node that is dropped.
static int32_t new_id(const Rewrite *rewrite, const ObjectNode *node) {
  return rewrite->new_ids[object_id(rewrite->graph, node)];
}

static bool link_object(Rewrite *rewrite, const ObjectNode *node, Tf__TrackableObject *object) {
  object->children = new_messages(rewrite, &tf__object_reference__descriptor, node->n_children);
  if (!object->children) return false;
  object->slot_variables =
      new_messages(rewrite, &tf__slot_variable_reference__descriptor, node->n_slots);
  if (!object->slot_variables) return false;
  object->has_checkpoint_values =
      message_new(rewrite->arena, &tf__bool_value__descriptor, rewrite->error);
  if (!object->has_checkpoint_values) return false;
  object->has_checkpoint_values->value = true;
  for (const ObjectEdge *edge = node->children; edge < node->children + node->n_children; edge++) {
    if (new_id(rewrite, edge->node) < 0) continue;
    Tf__ObjectReference *child = object->children[object->n_children++];
    child->node_id = new_id(rewrite, edge->node);
    child->local_name = text_bytes(edge->name);
  }
  for (const ObjectSlot *old = node->slots; old < node->slots + node->n_slots; old++) {
    if (new_id(rewrite, old->original) < 0 || new_id(rewrite, old->variable) < 0) continue;
    Tf__SlotVariableReference *slot = object->slot_variables[object->n_slot_variables++];
    slot->original_variable_node_id = new_id(rewrite, old->original);
    slot->slot_variable_node_id = new_id(rewrite, old->variable);
    slot->slot_name = text_bytes(old->name);
  }
  return true;
}

static bool write_graph(Rewrite *rewrite, Buffer *out) {
  size_t count = rewrite->graph->n_nodes;
  Tf__TrackableObjectGraph message = TF__TRACKABLE_OBJECT_GRAPH__INIT;
  message.nodes = new_messages(rewrite, &tf__trackable_object__descriptor, count);
  if (!message.nodes) return false;
  rewrite->objects = message.nodes;
  rewrite->is_kept = NEW(rewrite->arena, bool, count, rewrite->error);
  if (!rewrite->is_kept) return false;
  rewrite->new_ids = NEW(rewrite->arena, int32_t, count, rewrite->error);
  if (!rewrite->new_ids || !choose_nodes(rewrite)) return false;
  // The root stays, whatever is kept. The kept objects then move to the front of their list.
  int32_t next = 0;
  for (size_t i = 0; i < count; i++)
    rewrite->new_ids[i] = i == 0 || rewrite->is_kept[i] ? next++ : -1;
  for (size_t i = 0; i < count; i++) {
    if (rewrite->new_ids[i] < 0) continue;
    if (!link_object(rewrite, &rewrite->graph->nodes[i], rewrite->objects[i])) return false;
    message.nodes[message.n_nodes++] = rewrite->objects[i];
  }
  message_pack(out, &message);
  return buffer_ok(out, rewrite->error);
}

// An item fills the variable whose key it is given, and otherwise the one that it came from.
static bool index_items(Rewrite *rewrite) {
  for (size_t i = 0; i < rewrite->job->n_items; i++) {
    const WriteItem *item = &rewrite->job->items[i];
    const Tensor *origin = tensor_origin(item->tensor);
    bool has_old_key = checkpoint_find(rewrite->source, item->name);
    Text key = !has_old_key && origin && origin->owner->graph ? origin->name : item->name;
    if (!name_index_add(&rewrite->new_names, rewrite->arena, key, i, rewrite->error)) return false;
  }
  return true;
}

// A scalar string, held in memory as its length and then its bytes.
static Tensor *add_string(Checkpoint *holder, Text string, Error *error) {
  uint8_t *bytes = NEW(&holder->arena, uint8_t, MAX_VARINT_BYTES + string.size, error);
  if (!bytes) return NULL;
  size_t head = varint_encode(string.size, bytes);
  memcpy(bytes + head, string.data, string.size);
  File *file =
      checkpoint_add_memory(holder, NULL, (Text){(const char *)bytes, head + string.size}, error);
  if (!file) return NULL;
  Tensor *tensor =
      checkpoint_add_tensor(holder, TEXT(OBJECT_GRAPH_KEY), DTYPE(STRING), (Shape){0}, error);
  Piece *piece = tensor ? tensor_add_range(tensor, file, 0, file->size, error) : NULL;
  if (!piece) return NULL;
  piece->encoding.kind = ENCODING_STRINGS;
  return tensor;
}

static bool add_graph_item(Rewrite *rewrite) {
  WriteJob *job = rewrite->job;
  Buffer message = {0};
  bool ok = index_items(rewrite) && write_graph(rewrite, &message);
  Tensor *graph = ok ? add_string(job->holder, buffer_text(&message), rewrite->error) : NULL;
  buffer_free(&message);
  WriteItem *items = graph ? NEW(job->arena, WriteItem, job->n_items + 1, rewrite->error) : NULL;
  if (!items) return false;
  memcpy(items, job->items, job->n_items * sizeof *items);
  items[job->n_items++] = (WriteItem){.name = graph->name, .tensor = graph};
  job->items = items;
  return true;
}

bool trackable_add_graph(WriteJob *job, bool makes_aliases, Error *error) {
  size_t n_items = job->n_items;
  Rewrite rewrite = {
      .arena = job->arena, .job = job, .makes_aliases = makes_aliases, .error = error};
  rewrite.is_placed = NEW(job->arena, bool, n_items, error);
  if (!rewrite.is_placed) return false;
  for (size_t i = 0; i < job->n_sources; i++)
    if (!adopt_graph(&rewrite, job->sources[i])) return false;
  bool has_graph = rewrite.graph && rewrite.graph->n_nodes;
  if (has_graph && !add_graph_item(&rewrite)) return false;

  for (size_t i = 0; i < n_items; i++) {
    Text name = job->items[i].name;
    // A graph names a hash table or an iterator only by the start of its keys.
    bool needs_place = has_graph ? text_ends(name, VALUE_KEY_ENDING) : is_object_key(name);
    if (!needs_place || rewrite.is_placed[i]) continue;
    return misuse(error,
                  "'%s' is an object-based key, but no object graph leads to it, so TensorFlow "
                  "would not restore it. Give a plain name, or add the ref of " OBJECT_GRAPH_KEY
                  " from a checkpoint that has this key",
                  shown(name).text);
  }
  return true;
}
