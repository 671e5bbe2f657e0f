#include "format/tensorflow/trackable.h"

#include "read/read.h"

typedef struct {
  Checkpoint *checkpoint;
  Arena *arena;
  ObjectGraph *graph;
  Error *error;
} Builder;

static ObjectNode *node_at(Builder *builder, int32_t id) {
  if (id >= 0 && (size_t)id < builder->graph->n_nodes) return &builder->graph->nodes[id];
  return malformed(builder->error, "its object graph refers to node %d of %zu", id,
                   builder->graph->n_nodes),
         NULL;
}

static bool keep(Builder *builder, ProtobufCBinaryData bytes, Text *text) {
  return arena_text(builder->arena, bytes_text(bytes), text, builder->error);
}

static bool link_children(Builder *builder, ObjectNode *node, Tf__ObjectReference **children,
                          size_t count) {
  if (!(node->children = NEW(builder->arena, ObjectEdge, count, builder->error))) return false;
  for (; node->n_children < count; node->n_children++) {
    const Tf__ObjectReference *child = children[node->n_children];
    ObjectEdge *edge = &node->children[node->n_children];
    if (!(edge->node = node_at(builder, child->node_id)) ||
        !keep(builder, child->local_name, &edge->name))
      return false;
  }
  return true;
}

static bool link_slots(Builder *builder, ObjectNode *node, Tf__SlotVariableReference **slots,
                       size_t count) {
  if (!(node->slots = NEW(builder->arena, ObjectSlot, count, builder->error))) return false;
  for (; node->n_slots < count; node->n_slots++) {
    const Tf__SlotVariableReference *reference = slots[node->n_slots];
    ObjectSlot *slot = &node->slots[node->n_slots];
    if (!(slot->original = node_at(builder, reference->original_variable_node_id)) ||
        !(slot->variable = node_at(builder, reference->slot_variable_node_id)) ||
        !keep(builder, reference->slot_name, &slot->name))
      return false;
  }
  return true;
}

static bool copy_trackable(Builder *builder, ObjectNode *node, const Tf__TrackableObject *object) {
  for (; node->n_attributes < object->n_attributes; node->n_attributes++) {
    const Tf__SerializedTensor *from = object->attributes[node->n_attributes];
    ObjectAttribute *to = &node->attributes[node->n_attributes];
    if (!keep(builder, from->name, &to->name) || !keep(builder, from->full_name, &to->full_name) ||
        !keep(builder, from->checkpoint_key, &to->key))
      return false;
    Text original = to->key;
    if (!checkpoint_find(builder->checkpoint, to->key) && text_drop(&original, VALUE_KEY_ENDING) &&
        checkpoint_find(builder->checkpoint, original))
      to->key = original;
  }
  const Tf__RegisteredSaver *saver = object->registered_saver;
  return (!saver || (keep(builder, saver->name, &node->saver) &&
                     keep(builder, saver->object_name, &node->saver_object))) &&
         link_children(builder, node, object->children, object->n_children) &&
         link_slots(builder, node, object->slot_variables, object->n_slot_variables);
}

static bool add_components(Json *array, const Tf__SavedVariable *parent, int depth, Arena *arena,
                           Error *error);

static bool describe_component(Json *object, const Tf__SavedVariable *part, int depth, Arena *arena,
                               Error *error) {
  const Dtype *dtype = part->dtype ? tf_dtype(arena, part->dtype, error) : NULL;
  if ((part->dtype && !dtype) ||
      !json_put(object, "name", json_string(bytes_text(part->name)), error) ||
      !json_put(object, "device",
                part->device.len ? json_string(bytes_text(part->device)) : json_null(), error) ||
      (dtype && !json_put(object, "dtype", json_string(text_of(dtype->name)), error)) ||
      (part->shape && !tf_put_shape(object, part->shape, error)) ||
      (part->trainable && !json_put(object, "trainable", json_integer(1), error)) ||
      (part->synchronization &&
       !json_put(object, "synchronization",
                 json_string(text_of(synchronization_name(part->synchronization).text)), error)) ||
      (part->aggregation &&
       !json_put(object, "aggregation",
                 json_string(text_of(aggregation_name(part->aggregation).text)), error)))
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
    Json *object = json_push(array, json_object(), error);
    if (!object ||
        !describe_component(object, parent->experimental_distributed_variable_components[i], depth,
                            arena, error))
      return false;
  }
  return true;
}

static bool keep_components(Builder *builder, const Tf__SavedVariable *saved, Text *components) {
  Arena scratch = {0};
  Json *array = json_new(&scratch, json_array(), builder->error);
  bool ok = array && add_components(array, saved, 1, builder->arena, builder->error) &&
            json_to_text(array, builder->arena, components, builder->error);
  arena_free(&scratch);
  return ok;
}

static bool describe_saved(Builder *builder, Variable *variable, const Tf__SavedVariable *saved) {
  Numbers dims;
  variable->trainable = saved->trainable != 0;
  variable->synchronization = saved->synchronization;
  variable->aggregation = saved->aggregation;
  return (variable->dtype = tf_dtype(builder->arena, saved->dtype, builder->error)) &&
         tf_shape(saved->shape, &dims, builder->error) &&
         variable_set_shape(variable, numbers_shape(&dims), builder->error) &&
         (!saved->name.len || keep(builder, saved->name, &variable->name)) &&
         (!saved->device.len || keep(builder, saved->device, &variable->device)) &&
         (!saved->n_experimental_distributed_variable_components ||
          keep_components(builder, saved, &variable->components));
}

static const ObjectAttribute *value_attribute(const ObjectNode *node) {
  for (size_t i = 0; i < node->n_attributes; i++)
    if (text_is(node->attributes[i].name, "VARIABLE_VALUE")) return &node->attributes[i];
  return NULL;
}

static bool add_variable(Builder *builder, ObjectNode *node, const Tf__SavedVariable *saved) {
  const ObjectAttribute *value = value_attribute(node);
  Tensor *tensor = value ? checkpoint_find(builder->checkpoint, value->key) : NULL;
  if (!(node->variable = checkpoint_add_variable(builder->checkpoint, tensor, builder->error)))
    return false;
  node->variable->node = node;
  if (value && value->full_name.size) node->variable->name = value->full_name;
  return !saved || describe_saved(builder, node->variable, saved);
}

static bool build_node(Builder *builder, ObjectNode *node, const Tf__TrackableObject *tracked,
                       const Tf__SavedObject *saved) {
  if (!(node->attributes = NEW(builder->arena, ObjectAttribute, tracked ? tracked->n_attributes : 0,
                               builder->error)))
    return false;
  if (tracked && !copy_trackable(builder, node, tracked)) return false;
  if (!tracked && saved &&
      (!link_children(builder, node, saved->children, saved->n_children) ||
       !link_slots(builder, node, saved->slot_variables, saved->n_slot_variables)))
    return false;
  if (saved && saved->user_object &&
      !keep(builder, saved->user_object->identifier, &node->identifier))
    return false;
  bool is_variable = saved ? saved->variable != NULL : value_attribute(node) != NULL;
  return !is_variable || add_variable(builder, node, saved ? saved->variable : NULL);
}

static bool build_graph(Checkpoint *checkpoint, const Tf__TrackableObjectGraph *tracked,
                        const Tf__SavedObjectGraph *saved, Error *error) {
  Builder builder = {checkpoint, &checkpoint->arena, NEW(&checkpoint->arena, ObjectGraph, 1, error),
                     error};
  ObjectGraph *graph = builder.graph;
  if (!graph) return false;
  size_t n_tracked = tracked ? tracked->n_nodes : 0, n_saved = saved ? saved->n_nodes : 0;
  graph->n_nodes = max_u64(n_tracked, n_saved);
  if (!(graph->nodes = NEW(builder.arena, ObjectNode, graph->n_nodes, error))) return false;
  for (size_t i = 0; i < graph->n_nodes; i++)
    if (!build_node(&builder, &graph->nodes[i], i < n_tracked ? tracked->nodes[i] : NULL,
                    i < n_saved ? saved->nodes[i] : NULL))
      return false;
  checkpoint->graph = graph;
  return true;
}

static Tf__TrackableObjectGraph *read_tracked(Tensor *tensor, Arena *scratch, Error *error) {
  StringRef string;
  if (tensor->dtype != DTYPE(STRING) || tensor->elements != 1)
    return malformed(error, "it is not one string"), NULL;
  if (!tensor_prepare(tensor, error) || !tensor_read(tensor, 0, 1, &string, error)) return NULL;
  Stream stream;
  stream_init(&stream, string.extent, string.offset, string.offset + string.size);
  Tf__TrackableObjectGraph *graph =
      message_read(&stream, &tf__trackable_object_graph__descriptor, NULL, scratch, error);
  if (!graph) return extent_explain(string.extent, error), NULL;
  return tensor_verify(tensor, VERIFY_ALL, error) ? graph : NULL;
}

bool trackable_add_variables(Checkpoint *checkpoint, const Tf__SavedObjectGraph *saved,
                             Error *error) {
  Tensor *tensor = checkpoint_find(checkpoint, TEXT(OBJECT_GRAPH_KEY));
  if (!tensor && !saved) return true;
  Arena scratch = message_arena();
  const Tf__TrackableObjectGraph *tracked = tensor ? read_tracked(tensor, &scratch, error) : NULL;
  bool ok = tensor && !tracked ? blame_tensor(tensor, error)
                               : build_graph(checkpoint, tracked, saved, error);
  arena_free(&scratch);
  return ok;
}
