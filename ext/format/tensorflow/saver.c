#include "format/tensorflow/saver.h"

#include "read/content.h"

enum { MOST_STEPS_TO_VARIABLE = 16 };
// A save node's inputs are a file's name, the keys, their slices, and then the values.
enum { KEYS_INPUT = 1, SLICES_INPUT = 2 };

Text node_of_input(Text input) {
  text_take(&input, "^");
  Text name = input;
  bool names_an_output = text_drop_digits(&name).size && text_drop(&name, ":");
  return names_an_output ? name : input;
}

static const NameEntry *find_node(const SaverGraph *graph, ProtobufCBinaryData input) {
  return name_index_find(&graph->by_name, node_of_input(bytes_text(input)));
}

const Tf__NodeDef *saver_node(const SaverGraph *graph, Text name) {
  const NameEntry *entry = name_index_find(&graph->by_name, name);
  return entry ? graph->nodes[entry->value] : NULL;
}

Text saver_key(const SaverGraph *graph, Text variable) {
  const NameEntry *entry = name_index_find(&graph->by_name, variable);
  return entry ? graph->keys[entry->value] : (Text){0};
}

bool saver_converts(const SaverGraph *graph, Text variable) {
  const NameEntry *entry = name_index_find(&graph->by_name, variable);
  return entry && graph->is_converted[entry->value];
}

bool saver_uses_key(const SaverGraph *graph, Text key) {
  return name_index_find(&graph->used_keys, key);
}

static bool is_variable(const Tf__NodeDef *node) {
  static const char *const operations[] = {"Variable", "VariableV2", "VarHandleOp", NULL};
  return text_is_any(bytes_text(node->op), operations);
}

// A saved value comes from its variable through a few reads and identities.
static bool note_key(SaverGraph *graph, ProtobufCBinaryData input, Text key, Arena *arena,
                     Error *error) {
  static const char *const plain[] = {"Identity", "ReadVariableOp", NULL};
  bool is_converted = false;
  for (int step = 0; step < MOST_STEPS_TO_VARIABLE; step++) {
    const NameEntry *entry = find_node(graph, input);
    if (!entry) break;
    const Tf__NodeDef *node = graph->nodes[entry->value];
    if (is_variable(node)) {
      if (!graph->keys[entry->value].data) {
        graph->keys[entry->value] = key;
        graph->is_converted[entry->value] = is_converted;
      }
      return name_index_add(&graph->used_keys, arena, key, 0, error);
    }
    if (node->n_input == 0) break;
    is_converted |= !text_is_any(bytes_text(node->op), plain);
    input = node->input[0];
  }
  return true;
}

static bool note_keys(SaverGraph *graph, const Tf__NodeDef *save, Tensor *keys, Arena *arena,
                      Error *error) {
  bool has_slices = !text_is(bytes_text(save->op), "Save");
  size_t first_value = has_slices ? SLICES_INPUT + 1 : KEYS_INPUT + 1;
  if (keys->dtype != DTYPE(STRING) || first_value + keys->elements > save->n_input) return true;
  StringRef *strings = NEW(arena, StringRef, keys->elements, error);
  if (!strings || !tensor_prepare(keys, error)) return false;
  if (!tensor_read(keys, 0, keys->elements, strings, error)) return false;
  graph->lists_keys = true;
  Stream stream;
  stream_init(&stream, keys->pieces->extent, 0, keys->pieces->extent->size);
  for (size_t i = 0; i < keys->elements; i++) {
    Text key;
    stream.at = strings[i].offset;
    if (!stream_text(&stream, strings[i].size, arena, &key, error)) return false;
    if (!note_key(graph, save->input[first_value + i], key, arena, error)) return false;
  }
  return true;
}

static bool read_save(SaverGraph *graph, const Tf__NodeDef *save, Extent *extent, Arena *arena,
                      Error *error) {
  if (save->n_input <= KEYS_INPUT) return true;
  const NameEntry *entry = find_node(graph, save->input[KEYS_INPUT]);
  if (!entry) return true;
  const Tf__AttrValue *value = node_attribute(graph->nodes[entry->value], "value");
  if (!value || !value->tensor) return true;
  // The keys are a constant, which is read as a tensor of a checkpoint that is made for it.
  Checkpoint *holder = checkpoint_new(graph->snapshot, extent->file->path, error);
  if (!holder) return false;
  Tensor *keys = tensorproto_add(holder, entry->name, value->tensor, extent, error);
  bool ok = keys && note_keys(graph, save, keys, arena, error);
  checkpoint_release(holder);
  return ok;
}

// A graph may have several savers. The one that wrote the file leads up to `save_tensor_name`.
static bool find_saves(SaverGraph *graph, ProtobufCBinaryData last, size_t n_nodes, Extent *extent,
                       Arena *arena, Error *error) {
  static const char *const operations[] = {"Save", "SaveSlices", "SaveV2", NULL};
  bool *seen = NEW(arena, bool, n_nodes, error);
  LIST(ProtobufCBinaryData) pending = {0};
  if (!seen || !APPEND(arena, pending, last, error)) return false;
  while (pending.count) {
    const NameEntry *entry = find_node(graph, pending.items[--pending.count]);
    if (!entry || seen[entry->value]) continue;
    seen[entry->value] = true;
    const Tf__NodeDef *node = graph->nodes[entry->value];
    if (text_is_any(bytes_text(node->op), operations)) {
      if (!read_save(graph, node, extent, arena, error)) return false;
      continue;
    }
    for (size_t i = 0; i < node->n_input; i++)
      if (!APPEND(arena, pending, node->input[i], error)) return false;
  }
  return true;
}

// ApplyAdam, ResourceSparseApplyFtrl and the like take the variable and its slots.
static bool note_applied(SaverGraph *graph, const Tf__NodeDef *node, Arena *arena, Error *error) {
  if (!text_contains(bytes_text(node->op), "Apply")) return true;
  for (size_t i = 0; i < node->n_input; i++)
    if (!name_index_add(&graph->applied, arena, node_of_input(bytes_text(node->input[i])), 0,
                        error))
      return false;
  return true;
}

bool saver_graph_read(SaverGraph *graph, const Tf__MetaGraphDef *meta, Snapshot *snapshot,
                      Extent *extent, Arena *arena, Error *error) {
  *graph = (SaverGraph){.snapshot = snapshot};
  if (!meta->graph_def) return true;
  size_t n_nodes = meta->graph_def->n_node;
  graph->nodes = meta->graph_def->node;
  graph->keys = NEW(arena, Text, n_nodes, error);
  if (!graph->keys) return false;
  graph->is_converted = NEW(arena, bool, n_nodes, error);
  if (!graph->is_converted || !name_index_reserve(&graph->by_name, arena, n_nodes, error))
    return false;
  for (size_t i = 0; i < n_nodes; i++) {
    graph->has_variable_nodes |= is_variable(graph->nodes[i]);
    if (!note_applied(graph, graph->nodes[i], arena, error)) return false;
    if (!name_index_add(&graph->by_name, arena, bytes_text(graph->nodes[i]->name), i, error))
      return false;
  }
  if (!meta->saver_def) return true;
  return find_saves(graph, meta->saver_def->save_tensor_name, n_nodes, extent, arena, error);
}
