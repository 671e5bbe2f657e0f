#include "format/tensorflow/twins.h"

#include "base/name_index.h"

static bool has_same_links(const Tf__TrackableObject *tracked, const Tf__SavedObject *saved) {
  if (tracked->n_children != saved->n_children) return false;
  for (size_t i = 0; i < tracked->n_children; i++) {
    const Tf__ObjectReference *a = tracked->children[i], *b = saved->children[i];
    if (a->node_id != b->node_id) return false;
    if (!text_equal(bytes_text(a->local_name), bytes_text(b->local_name))) return false;
  }
  return tracked->n_slot_variables == saved->n_slot_variables;
}

static bool share_ids(const Tf__TrackableObjectGraph *tracked, const Tf__SavedObjectGraph *saved) {
  if (tracked->n_nodes == 0 || tracked->n_nodes > saved->n_nodes) return false;
  for (size_t i = 0; i < tracked->n_nodes; i++)
    if (!has_same_links(tracked->nodes[i], saved->nodes[i])) return false;
  return true;
}

typedef struct {
  const Tf__TrackableObjectGraph *tracked;
  const Tf__SavedObjectGraph *saved;
  Twin *twins;
  LIST(size_t) queue; // ids in `saved`
  NameIndex links;    // of `tracked`, to ids in it
  Arena *arena;
  Error *error;
} Search;

// A child's name under its parent, or a slot's under its optimizer and its variable.
typedef struct {
  const Tf__TrackableObject *owner, *variable;
} LinkStart;

// Its `data` is NULL if memory ran out.
static Text link_key(Search *search, LinkStart start, ProtobufCBinaryData name) {
  char *key = NEW(search->arena, char, sizeof start + name.len, search->error);
  if (!key) return (Text){0};
  memcpy(key, &start, sizeof start);
  memcpy(key + sizeof start, bytes_text(name).data, name.len);
  return (Text){key, sizeof start + name.len};
}

static bool is_id(int32_t id, size_t count) { return id >= 0 && (size_t)id < count; }

static bool index_link(Search *search, LinkStart start, ProtobufCBinaryData name, int32_t id) {
  if (!is_id(id, search->tracked->n_nodes)) return true;
  Text key = link_key(search, start, name);
  return key.data && name_index_add(&search->links, search->arena, key, (size_t)id, search->error);
}

static bool index_links(Search *search, const Tf__TrackableObject *node) {
  for (size_t i = 0; i < node->n_children; i++) {
    const Tf__ObjectReference *child = node->children[i];
    if (!index_link(search, (LinkStart){.owner = node}, child->local_name, child->node_id))
      return false;
  }
  for (size_t i = 0; i < node->n_slot_variables; i++) {
    const Tf__SlotVariableReference *slot = node->slot_variables[i];
    if (!is_id(slot->original_variable_node_id, search->tracked->n_nodes)) continue;
    LinkStart start = {node, search->tracked->nodes[slot->original_variable_node_id]};
    if (!index_link(search, start, slot->slot_name, slot->slot_variable_node_id)) return false;
  }
  return true;
}

// A node is queued when it is first met, and once more if a later path finds it a twin.
static bool follow_link(Search *search, LinkStart start, ProtobufCBinaryData name, int32_t id) {
  if (!is_id(id, search->saved->n_nodes) || search->twins[id].tracked) return true;
  Text key = link_key(search, start, name);
  if (!key.data) return false;
  const NameEntry *found = name_index_find(&search->links, key);
  Twin *twin = &search->twins[id];
  if (!found && twin->is_sought) return true;
  *twin = (Twin){found ? search->tracked->nodes[found->value] : NULL, .is_sought = true};
  return APPEND(search->arena, search->queue, (size_t)id, search->error);
}

static bool follow_children(Search *search, size_t id) {
  const Tf__SavedObject *node = search->saved->nodes[id];
  LinkStart start = {.owner = search->twins[id].tracked};
  for (size_t i = 0; i < node->n_children; i++)
    if (!follow_link(search, start, node->children[i]->local_name, node->children[i]->node_id))
      return false;
  return true;
}

static bool follow_slots(Search *search, size_t id) {
  const Tf__SavedObject *node = search->saved->nodes[id];
  for (size_t i = 0; i < node->n_slot_variables; i++) {
    const Tf__SlotVariableReference *slot = node->slot_variables[i];
    if (!is_id(slot->original_variable_node_id, search->saved->n_nodes)) continue;
    LinkStart start = {search->twins[id].tracked,
                       search->twins[slot->original_variable_node_id].tracked};
    if (!start.variable) continue;
    if (!follow_link(search, start, slot->slot_name, slot->slot_variable_node_id)) return false;
  }
  return true;
}

Twin *find_twins(const Tf__TrackableObjectGraph *tracked, const Tf__SavedObjectGraph *saved,
                 Arena *arena, Error *error) {
  Search search = {tracked, saved, .arena = arena, .error = error};
  search.twins = NEW(arena, Twin, saved->n_nodes, error);
  if (!search.twins || saved->n_nodes == 0) return search.twins;
  size_t n_tracked = tracked ? tracked->n_nodes : 0;
  if (tracked && share_ids(tracked, saved)) {
    for (size_t i = 0; i < n_tracked; i++) search.twins[i] = (Twin){tracked->nodes[i], true};
    return search.twins;
  }
  for (size_t i = 0; i < n_tracked; i++)
    if (!index_links(&search, tracked->nodes[i])) return NULL;
  search.twins[0] = (Twin){n_tracked ? tracked->nodes[0] : NULL, .is_sought = true};
  if (!APPEND(arena, search.queue, 0, error)) return NULL;
  for (size_t next = 0; next < search.queue.count; next++)
    if (!follow_children(&search, search.queue.items[next])) return NULL;
  for (size_t id = 0; id < saved->n_nodes; id++)
    if (!follow_slots(&search, id)) return NULL;
  return search.twins;
}
