#include "format/tensorflow/meta_graph.h"

#include "format/proto_values.h"
#include "format/tensorflow/saver.h"
#include "format/tensorflow/trackable.h"
#include "model/roles.h"
#include "model/variable.h"

const LeftInFile left_for_variables[] = {
    TENSOR_PROTO_VALUES,
    {&tf__graph_def__descriptor, FIELD(GRAPH_LIBRARY)},
    {&tf__meta_graph_def__descriptor, FIELD(META_GRAPH_SIGNATURES) | FIELD(META_GRAPH_OBJECTS)},
    {0}};

typedef LIST(const Tf__VariableDef *) Collection;

typedef struct {
  Checkpoint *checkpoint;
  Arena *scratch;
  NameIndex listed;    // the variables so far, of all the graphs
  NameIndex trainable; // of the graph in hand
  SaverGraph graph;
} Reader;

static const Tf__BytesList *find_collection(const Tf__MetaGraphDef *meta, const char *key,
                                            bool *is_names) {
  for (size_t i = meta->n_collection_def; i--;) {
    const Tf__CollectionDef *collection = meta->collection_def[i]->value;
    if (!collection || !text_is(bytes_text(meta->collection_def[i]->key), key)) continue;
    *is_names = !collection->bytes_list;
    const Tf__BytesList *list = *is_names ? collection->node_list : collection->bytes_list;
    return list && list->n_value ? list : NULL;
  }
  return NULL;
}

bool meta_graph_declares_variables(const Tf__MetaGraphDef *meta) {
  bool is_names;
  return find_collection(meta, "variables", &is_names) ||
         find_collection(meta, "trainable_variables", &is_names);
}

// The earliest files list names, and later ones VariableDefs.
static Tf__VariableDef *read_definition(ProtobufCBinaryData item, bool is_name, Arena *scratch,
                                        Error *error) {
  const ProtobufCMessageDescriptor *type = &tf__variable_def__descriptor;
  if (!is_name) return message_unpack(bytes_text(item), type, scratch, error);
  Tf__VariableDef *definition = message_new(scratch, type, error);
  if (!definition) return NULL;
  definition->variable_name = item;
  definition->synchronization = (int)NOT_RECORDED;
  definition->aggregation = (int)NOT_RECORDED;
  return definition;
}

static bool read_collection(Arena *scratch, const Tf__MetaGraphDef *meta, const char *key,
                            Collection *out, Error *error) {
  bool is_names;
  const Tf__BytesList *list = find_collection(meta, key, &is_names);
  for (size_t i = 0; list && i < list->n_value; i++) {
    Tf__VariableDef *definition = read_definition(list->value[i], is_names, scratch, error);
    if (!definition) return false;
    definition->variable_name = text_bytes(node_of_input(bytes_text(definition->variable_name)));
    if (!APPEND(scratch, *out, definition, error)) return false;
  }
  return true;
}

static Tensor *find_saved(const Reader *reader, const Tf__VariableDef *definition) {
  Text name = bytes_text(definition->variable_name);
  Text key = saver_key(&reader->graph, name);
  if (key.data) return checkpoint_find(reader->checkpoint, key);
  const Tf__SaveSliceInfoDef *part = definition->save_slice_info_def;
  Text default_key = part ? bytes_text(part->full_name) : name;
  if (saver_uses_key(&reader->graph, default_key)) return NULL; // for another variable
  return checkpoint_find(reader->checkpoint, default_key);
}

static bool describe_part(Variable *variable, const Tf__SaveSliceInfoDef *part, Error *error) {
  if (!rank_allowed(max_u64(part->n_full_shape, part->n_var_shape), error)) return false;
  Text whole_name = bytes_text(part->full_name);
  if (!arena_text(&variable->owner->arena, whole_name, &variable->whole_name, error)) return false;
  if (!variable_set_shape(variable, (Shape){(int)part->n_full_shape, part->full_shape}, error))
    return false;
  variable->whole_shape = variable->shape;
  if (part->n_var_offset > 0 && part->n_var_offset == part->n_var_shape) {
    size_t size = part->n_var_offset * sizeof *part->var_offset;
    variable->start = arena_copy(&variable->owner->arena, part->var_offset, size, error);
    if (!variable->start) return false;
  }
  return variable_set_shape(variable, (Shape){(int)part->n_var_shape, part->var_shape}, error);
}

static bool describe_dtype_and_device(Variable *variable, const Tf__NodeDef *node, Error *error) {
  Arena *arena = &variable->owner->arena;
  const Tf__AttrValue *dtype = node_attribute(node, "dtype");
  if (dtype) {
    variable->dtype = tf_dtype(arena, dtype->type, error);
    if (!variable->dtype) return false;
  }
  return !node->device.len || arena_text(arena, bytes_text(node->device), &variable->device, error);
}

static bool describe_shape(Variable *variable, const Tf__NodeDef *node, Error *error) {
  const Tf__AttrValue *shape = node_attribute(node, "shape");
  if (!shape) return true;
  Numbers dims;
  if (!tf_shape(shape->shape, &dims, error)) return false;
  // The oldest operation writes an unknown shape as it does a scalar's.
  if (dims.count == 0 && variable->tensor && text_is(bytes_text(node->op), "Variable")) return true;
  return variable_set_shape(variable, numbers_shape(&dims), error);
}

static bool add_variable(Reader *reader, const Tf__VariableDef *definition, Error *error) {
  Checkpoint *checkpoint = reader->checkpoint;
  Text name = bytes_text(definition->variable_name);
  if (name_index_find(&reader->listed, name)) return true;
  if (!name_index_add(&reader->listed, reader->scratch, name, 0, error)) return false;
  Variable *variable = checkpoint_add_variable(checkpoint, find_saved(reader, definition), error);
  if (!variable || !arena_text(&checkpoint->arena, name, &variable->name, error)) return false;
  variable->trainable = name_index_find(&reader->trainable, name) != NULL;
  variable->is_in_graph = saver_key(&reader->graph, name).data != NULL;
  variable->should_be_saved = !reader->graph.lists_keys || variable->is_in_graph;
  variable->is_converted = saver_converts(&reader->graph, name);
  variable->is_applied = name_index_find(&reader->graph.applied, name);
  variable->synchronization = definition->synchronization;
  variable->aggregation = definition->aggregation;

  const Tf__NodeDef *node = saver_node(&reader->graph, name);
  if (node && !describe_dtype_and_device(variable, node, error)) return false;
  const Tf__SaveSliceInfoDef *part = definition->save_slice_info_def;
  if (part) return describe_part(variable, part, error);
  return !node || describe_shape(variable, node, error);
}

static bool add_graph(Reader *reader, const Tf__MetaGraphDef *meta, Extent *extent, Error *error) {
  Collection all = {0};
  if (!read_collection(reader->scratch, meta, "variables", &all, error)) return false;
  size_t first_trainable = all.count;
  if (!read_collection(reader->scratch, meta, "trainable_variables", &all, error)) return false;
  Snapshot *snapshot = reader->checkpoint->snapshot;
  if (!saver_graph_read(&reader->graph, meta, snapshot, extent, reader->scratch, error))
    return false;
  reader->trainable = (NameIndex){0};
  for (size_t i = first_trainable; i < all.count; i++) {
    Text name = bytes_text(all.items[i]->variable_name);
    if (!name_index_add(&reader->trainable, reader->scratch, name, i, error)) return false;
  }
  for (size_t i = 0; i < all.count; i++)
    if (!add_variable(reader, all.items[i], error)) return false;
  // A graph with variable nodes but no collections has had its record stripped.
  reader->checkpoint->records_variables |= all.count || !reader->graph.has_variable_nodes;
  return true;
}

bool meta_graphs_add_variables(Checkpoint *checkpoint, Tf__MetaGraphDef **metas, size_t count,
                               Extent *extent, Error *error) {
  Arena scratch = message_arena();
  Reader reader = {.checkpoint = checkpoint, .scratch = &scratch};
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++) ok = add_graph(&reader, metas[i], extent, error);
  arena_free(&scratch);
  return ok;
}

bool meta_graph_add_variables(Checkpoint *checkpoint, Extent *extent, Error *error) {
  Arena scratch = message_arena();
  Tf__MetaGraphDef *meta =
      message_load(extent, &tf__meta_graph_def__descriptor, left_for_variables, &scratch, error);
  bool ok = meta != NULL;
  if (ok && !meta->graph_def) ok = malformed(error, "it holds no graph");
  ok = ok && meta_graphs_add_variables(checkpoint, &meta, 1, extent, error);
  ok = ok && file_unchanged(extent->file, error);
  arena_free(&scratch);
  return ok;
}

static bool meta_file_add_variables(Checkpoint *checkpoint, Text prefix, Error *error) {
  if (!prefix.data || snapshot_kind(checkpoint->snapshot, prefix, META_ENDING) == PATH_ABSENT)
    return true;
  const char *path = path_with(&checkpoint->arena, prefix, META_ENDING, error);
  File *file = path ? checkpoint_add_file(checkpoint, path, error) : NULL;
  if (!file) return false;
  Extent *extent = protobuf_extent(checkpoint, file, &tf__meta_graph_def__descriptor, error);
  if (extent && meta_graph_add_variables(checkpoint, extent, error)) return true;
  return fail_within(error, "%s", path);
}

bool tf_add_variables(Checkpoint *checkpoint, Text prefix, Error *error) {
  if (!trackable_add_variables(checkpoint, NULL, error)) return false;
  return checkpoint->graph || meta_file_add_variables(checkpoint, prefix, error);
}

// What the graph doesn't declare would lose its variable and its role.
static bool check_describes(Checkpoint *planned, Error *error) {
  for (size_t i = 0; i < planned->variables.count; i++) {
    Variable *variable = planned->variables.items[i];
    if (!variable_check_saved(variable, error)) return false;
    if (variable->tensor) variable->tensor->variable = variable;
  }
  for (size_t i = 0; planned->records_variables && i < planned->tensors.count; i++) {
    Tensor *tensor = planned->tensors.items[i];
    Tensor *partner;
    if (!hash_table_partner(tensor, &partner, error)) return false;
    if (!tensor->variable && !partner && dtype_is_number(tensor->dtype))
      return misuse(error, "it doesn't declare '%s'", shown(tensor->name).text);
  }
  return true;
}

bool meta_file_check_beside(Snapshot *snapshot, const WriteJob *job, Error *error) {
  if (snapshot_kind(snapshot, text_of(job->path), META_ENDING) == PATH_ABSENT) return true;
  Checkpoint *planned = checkpoint_new(snapshot, job->path, error);
  if (!planned) return false;
  bool ok = true;
  for (size_t i = 0; ok && i < job->n_items; i++) {
    const Tensor *tensor = job->items[i].tensor;
    ok = checkpoint_add_tensor(planned, job->items[i].name, tensor->dtype, tensor->shape, error);
  }
  ok = ok && checkpoint_index(planned, error);
  ok = ok && meta_file_add_variables(planned, text_of(job->path), error);
  ok = ok && check_describes(planned, error);
  checkpoint_release(planned);
  if (ok || error_is_fatal(error)) return ok;
  Error cause = *error;
  return misuse(
      error,
      "%s.meta would be taken for the new checkpoint's graph, and doesn't fit it (%.900s). "
      "Move it, or write to another name",
      job->path, cause.message);
}
