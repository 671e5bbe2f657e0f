#include "format/tensorflow/trackable.h"

#include "model/variable.h"
#include <assert.h>

#include "format/tensorflow/twins.h"
#include "read/read.h"

typedef struct {
  Checkpoint *checkpoint;
  Arena *arena;
  ObjectGraph *graph;
  Error *error;
} Builder;

static ObjectNode *node_at(Builder *builder, int32_t id) {
  if (id >= 0 && (size_t)id < builder->graph->n_nodes) return &builder->graph->nodes[id];
  malformed(builder->error, "its object graph refers to node %d of %zu", id,
            builder->graph->n_nodes);
  return NULL;
}

static bool keep(Builder *builder, ProtobufCBinaryData bytes, Text *text) {
  return arena_text(builder->arena, bytes_text(bytes), text, builder->error);
}

static bool link_children(Builder *builder, ObjectNode *node, Tf__ObjectReference **children,
                          size_t count) {
  node->children = NEW(builder->arena, ObjectEdge, count, builder->error);
  if (!node->children) return false;
  for (size_t i = 0; i < count; i++) {
    ObjectEdge *edge = &node->children[i];
    edge->node = node_at(builder, children[i]->node_id);
    if (!edge->node || !keep(builder, children[i]->local_name, &edge->name)) return false;
  }
  node->n_children = count;
  return true;
}

static bool link_slots(Builder *builder, ObjectNode *node, Tf__SlotVariableReference **slots,
                       size_t count) {
  node->slots = NEW(builder->arena, ObjectSlot, count, builder->error);
  if (!node->slots) return false;
  for (size_t i = 0; i < count; i++) {
    ObjectSlot *slot = &node->slots[i];
    slot->original = node_at(builder, slots[i]->original_variable_node_id);
    if (!slot->original) return false;
    slot->variable = node_at(builder, slots[i]->slot_variable_node_id);
    if (!slot->variable || !keep(builder, slots[i]->slot_name, &slot->name)) return false;
  }
  node->n_slots = count;
  return true;
}

// The graph names an alias, where there is one, and only its original is listed.
static Text listed_key(const Checkpoint *checkpoint, Text key) {
  Text original = key;
  if (checkpoint_find(checkpoint, key) || !text_drop(&original, VALUE_KEY_ENDING)) return key;
  return checkpoint_find(checkpoint, original) ? original : key;
}

static bool copy_attributes(Builder *builder, ObjectNode *node, const Tf__TrackableObject *object) {
  node->attributes = NEW(builder->arena, ObjectAttribute, object->n_attributes, builder->error);
  if (!node->attributes) return false;
  for (size_t i = 0; i < object->n_attributes; i++) {
    const Tf__SerializedTensor *from = object->attributes[i];
    ObjectAttribute *to = &node->attributes[i];
    if (!keep(builder, from->name, &to->name)) return false;
    if (!keep(builder, from->full_name, &to->full_name)) return false;
    if (!keep(builder, from->checkpoint_key, &to->key)) return false;
    to->key = listed_key(builder->checkpoint, to->key);
  }
  node->n_attributes = object->n_attributes;
  return true;
}

static bool copy_values(Builder *builder, ObjectNode *node, const Tf__TrackableObject *object) {
  if (!copy_attributes(builder, node, object)) return false;
  const Tf__RegisteredSaver *saver = object->registered_saver;
  if (!saver) return true;
  return keep(builder, saver->name, &node->saver) &&
         keep(builder, saver->object_name, &node->saver_object);
}

static bool link_tracked(Builder *builder, ObjectNode *node, const Tf__TrackableObject *object) {
  if (!link_children(builder, node, object->children, object->n_children)) return false;
  return link_slots(builder, node, object->slot_variables, object->n_slot_variables);
}

static bool link_saved(Builder *builder, ObjectNode *node, const Tf__SavedObject *object) {
  if (!link_children(builder, node, object->children, object->n_children)) return false;
  return link_slots(builder, node, object->slot_variables, object->n_slot_variables);
}

static bool add_components(Json *array, const Tf__SavedVariable *parent, int depth, Arena *arena,
                           Error *error);

static bool put_word(Json *object, const char *key, Shown word, Error *error) {
  return json_put(object, key, json_string(text_of(word.text)), error);
}

// Beyond its name and its device, only what it records.
static bool describe_component(Json *object, const Tf__SavedVariable *part, int depth, Arena *arena,
                               Error *error) {
  if (!tf_put_text(object, "name", part->name, error)) return false;
  Json device = part->device.len ? json_string(bytes_text(part->device)) : json_null();
  if (!json_put(object, "device", device, error)) return false;
  if (part->dtype && !tf_put_dtype(object, part->dtype, arena, error)) return false;
  if (part->shape && !tf_put_shape(object, part->shape, error)) return false;
  if (part->trainable && !json_put(object, "trainable", json_integer(1), error)) return false;
  if (part->synchronization &&
      !put_word(object, "synchronization", synchronization_name(part->synchronization), error))
    return false;
  if (part->aggregation &&
      !put_word(object, "aggregation", aggregation_name(part->aggregation), error))
    return false;
  if (!part->n_experimental_distributed_variable_components) return true;
  Json *inner = json_put(object, "components", json_array(), error);
  return inner && add_components(inner, part, depth + 1, arena, error);
}

static bool add_components(Json *array, const Tf__SavedVariable *parent, int depth, Arena *arena,
                           Error *error) {
  if (depth > MAX_COMPONENT_NESTING)
    return fail(error, FAULT_LIMIT,
                "a variable's components are nested deeper than the limit of %d",
                MAX_COMPONENT_NESTING);
  for (size_t i = 0; i < parent->n_experimental_distributed_variable_components; i++) {
    const Tf__SavedVariable *part = parent->experimental_distributed_variable_components[i];
    Json *object = json_push(array, json_object(), error);
    if (!object || !describe_component(object, part, depth, arena, error)) return false;
  }
  return true;
}

static bool keep_components(Builder *builder, const Tf__SavedVariable *saved, Text *components) {
  Arena scratch = {0};
  Json *array = json_new(&scratch, json_array(), builder->error);
  bool ok = array && add_components(array, saved, 1, builder->arena, builder->error);
  ok = ok && json_to_text(array, builder->arena, components, builder->error);
  arena_free(&scratch);
  return ok;
}

static bool describe_saved(Builder *builder, Variable *variable, const Tf__SavedVariable *saved) {
  variable->trainable = saved->trainable != 0;
  variable->synchronization = saved->synchronization;
  variable->aggregation = saved->aggregation;
  variable->dtype = tf_dtype(builder->arena, saved->dtype, builder->error);
  Numbers dims;
  if (!variable->dtype || !tf_shape(saved->shape, &dims, builder->error)) return false;
  if (!variable_set_shape(variable, numbers_shape(&dims), builder->error)) return false;
  if (saved->name.len && !keep(builder, saved->name, &variable->name)) return false;
  if (saved->device.len && !keep(builder, saved->device, &variable->device)) return false;
  if (!saved->n_experimental_distributed_variable_components) return true;
  return keep_components(builder, saved, &variable->components);
}

static const ObjectAttribute *value_attribute(const ObjectNode *node) {
  for (size_t i = 0; i < node->n_attributes; i++)
    if (text_is(node->attributes[i].name, "VARIABLE_VALUE")) return &node->attributes[i];
  return NULL;
}

static bool add_variable(Builder *builder, ObjectNode *node, const Tf__SavedVariable *saved) {
  const ObjectAttribute *value = value_attribute(node);
  Tensor *tensor = value ? checkpoint_find(builder->checkpoint, value->key) : NULL;
  node->variable = checkpoint_add_variable(builder->checkpoint, tensor, builder->error);
  if (!node->variable) return false;
  node->variable->node = node;
  if (value && value->full_name.size) node->variable->name = value->full_name;
  return !saved || describe_saved(builder, node->variable, saved);
}

static bool build_tracked(Builder *builder, ObjectNode *node, const Tf__TrackableObject *tracked) {
  if (!copy_values(builder, node, tracked) || !link_tracked(builder, node, tracked)) return false;
  return !value_attribute(node) || add_variable(builder, node, NULL);
}

static bool build_saved(Builder *builder, ObjectNode *node, const Tf__SavedObject *saved,
                        Twin twin) {
  if (twin.tracked && !copy_values(builder, node, twin.tracked)) return false;
  if (!link_saved(builder, node, saved)) return false;
  const Tf__SavedUserObject *user = saved->user_object;
  if (user && !keep(builder, user->identifier, &node->identifier)) return false;
  if (!saved->variable) return true;
  if (!add_variable(builder, node, saved->variable)) return false;
  // An object that is there with no value leaves that to a saver, or to the object above it.
  bool is_expected = twin.tracked ? value_attribute(node) != NULL : twin.is_sought;
  node->variable->should_be_saved = is_expected;
  node->variable->is_in_graph = is_expected;
  return true;
}

static bool build_all_saved(Builder *builder, const Tf__TrackableObjectGraph *tracked,
                            const Tf__SavedObjectGraph *saved, Arena *scratch) {
  Twin *twins = find_twins(tracked, saved, scratch, builder->error);
  if (!twins) return false;
  for (size_t i = 0; i < saved->n_nodes; i++)
    if (!build_saved(builder, &builder->graph->nodes[i], saved->nodes[i], twins[i])) return false;
  return true;
}

// Either may be NULL. If there is a `saved`, it gives the nodes, and `tracked` only their values.
static bool build_graph(Checkpoint *checkpoint, const Tf__TrackableObjectGraph *tracked,
                        const Tf__SavedObjectGraph *saved, Arena *scratch, Error *error) {
  assert(tracked || saved);
  Arena *arena = &checkpoint->arena;
  ObjectGraph *graph = NEW(arena, ObjectGraph, 1, error);
  if (!graph) return false;
  graph->n_nodes = saved ? saved->n_nodes : tracked->n_nodes;
  graph->nodes = NEW(arena, ObjectNode, graph->n_nodes, error);
  if (!graph->nodes) return false;

  Builder builder = {checkpoint, arena, graph, error};
  if (saved && !build_all_saved(&builder, tracked, saved, scratch)) return false;
  for (size_t i = 0; !saved && i < graph->n_nodes; i++)
    if (!build_tracked(&builder, &graph->nodes[i], tracked->nodes[i])) return false;
  checkpoint->graph = graph;
  return true;
}

static bool read_tracked(Tensor *tensor, Arena *scratch, const Tf__TrackableObjectGraph **graph,
                         Error *error) {
  if (tensor->dtype != DTYPE(STRING) || tensor->elements != 1)
    return malformed(error, "it is not one string");
  StringRef string;
  if (!tensor_prepare(tensor, error) || !tensor_read(tensor, 0, 1, &string, error)) return false;
  Stream stream;
  stream_init(&stream, string.extent, string.offset, string.offset + string.size);
  *graph = message_read(&stream, &tf__trackable_object_graph__descriptor, NULL, scratch, error);
  if (!*graph) return extent_explain(string.extent, error);
  return tensor_verify(tensor, VERIFY_ALL, error);
}

bool trackable_add_variables(Checkpoint *checkpoint, const Tf__SavedObjectGraph *saved,
                             Error *error) {
  Tensor *tensor = checkpoint_find(checkpoint, TEXT(OBJECT_GRAPH_KEY));
  if (!tensor && !saved) return true;
  Arena scratch = message_arena();
  const Tf__TrackableObjectGraph *tracked = NULL;
  bool ok = true;
  if (tensor && !read_tracked(tensor, &scratch, &tracked, error)) ok = blame_tensor(tensor, error);
  ok = ok && build_graph(checkpoint, tracked, saved, &scratch, error);
  arena_free(&scratch);
  return ok;
}
