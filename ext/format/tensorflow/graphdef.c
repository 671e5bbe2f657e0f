// A GraphDef, or a `.meta` file that stands alone.
#include "format/tensorflow/graphdef.h"

#include "container/prototext.h"
#include "format/proto_values.h"
#include "format/tensorflow/meta_graph.h"

typedef struct {
  Extent *meta_graph; // NULL for a plain GraphDef
  Tf__VersionDef versions;
  size_t n_nodes;
} Graph;

const Tf__AttrValue *node_attribute(const Tf__NodeDef *node, const char *key) {
  for (size_t i = node->n_attr; i--;)
    if (text_is(bytes_text(node->attr[i]->key), key)) return node->attr[i]->value;
  return NULL;
}

// `name` holds what goes before each node's own.
static bool add_constants(Checkpoint *checkpoint, Tf__NodeDef **nodes, size_t count, Buffer *name,
                          Extent *extent, Error *error) {
  size_t prefix = name->size;
  for (size_t i = 0; i < count; i++) {
    if (!nodes[i]->op.len) return malformed(error, "a node of its graph has no operation");
    if (!text_is(bytes_text(nodes[i]->op), "Const")) continue;
    name->size = prefix;
    buffer_add_text(name, bytes_text(nodes[i]->name));
    if (!buffer_ok(name, error)) return false;
    const Tf__AttrValue *value = node_attribute(nodes[i], "value");
    if (!value || !value->tensor)
      return malformed(error, "the constant '%s' has no value", shown(buffer_text(name)).text);
    if (!tensorproto_add(checkpoint, buffer_text(name), value->tensor, extent, error)) return false;
  }
  return true;
}

bool graph_add_constants(Checkpoint *checkpoint, const Tf__GraphDef *graph, Extent *extent,
                         Error *error) {
  if (!graph) return true;
  Buffer name = {0};
  bool ok = add_constants(checkpoint, graph->node, graph->n_node, &name, extent, error);
  for (size_t i = 0; ok && graph->library && i < graph->library->n_function; i++) {
    const Tf__FunctionDef *function = graph->library->function[i];
    name.size = 0;
    if (function->signature) buffer_add_text(&name, bytes_text(function->signature->name));
    buffer_add_byte(&name, '/');
    ok = add_constants(checkpoint, function->node_def, function->n_node_def, &name, extent, error);
  }
  buffer_free(&name);
  return ok;
}

static Match probe(const Probe *probe) {
  bool is_possible = strchr("\x0a\x12\x22", probe->head.data[0]) ||
                     prototext_starts(probe->head, &tf__graph_def__descriptor) ||
                     prototext_starts(probe->head, &tf__meta_graph_def__descriptor);
  return is_possible ? MATCH_POSSIBLE : MATCH_NO;
}

static bool is_node(const WireSurvey *survey) {
  uint64_t name_and_op = FIELD(1) | FIELD(2);
  return (survey->payloads & name_and_op) == name_and_op &&
         survey_within_fields(survey, 0, FIELD(8) - FIELD(1));
}

// Field 2 of a meta graph starts with a node, and that of a graph with a function.
static bool classify(Extent *extent, bool *is_meta_graph, Error *error) {
  WireSurvey top, first, second, inner;
  Error cut;
  bool is_whole = wire_survey(extent, 0, extent->size, &top, &cut);
  if (!wire_survey_within(extent, &top, 1, &first, error) ||
      !wire_survey_within(extent, &top, 2, &second, error) ||
      !wire_survey_within(extent, &second, 1, &inner, error))
    return decline_if_unparsed(error);
  *is_meta_graph = is_node(&inner) || top.payloads & FIELD(3);
  if (!is_whole) {
    *error = cut;
    return !is_node(&first) && !is_node(&inner) && decline_if_unparsed(error);
  }
  bool is_graph = survey_within_fields(&top, FIELD(3), FIELD(6) - FIELD(1)) &&
                  (is_node(&first) || !(top.payloads & FIELD(1)));
  return (*is_meta_graph ? is_node(&inner) : is_graph) ||
         decline(error, "it is not a TensorFlow graph");
}

static bool read_graph(Checkpoint *checkpoint, Graph *state, Extent *extent, Arena *scratch,
                       Error *error) {
  static const LeftInFile left[] = {TENSOR_PROTO_VALUES,
                                    {&tf__node_def__descriptor, FIELD(3) | FIELD(4)},
                                    {&tf__meta_graph_def__descriptor, ~FIELD(2)},
                                    {0}};
  const void *message = message_load(
      extent, state->meta_graph ? &tf__meta_graph_def__descriptor : &tf__graph_def__descriptor,
      left, scratch, error);
  if (!message) return false;
  const Tf__GraphDef *graph =
      state->meta_graph ? ((const Tf__MetaGraphDef *)message)->graph_def : message;
  if (graph && graph->versions) state->versions = *graph->versions;
  state->n_nodes = graph ? graph->n_node : 0;
  return graph_add_constants(checkpoint, graph, extent, error);
}

static bool open_graph(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  Probe probe;
  Graph *state = checkpoint->state = NEW(&checkpoint->arena, Graph, 1, error);
  if (!state || !probe_file(&probe, file, error)) return false;
  bool is_meta_graph = prototext_starts(probe.head, &tf__meta_graph_def__descriptor);
  Extent *extent = protobuf_extent(
      checkpoint, file,
      is_meta_graph ? &tf__meta_graph_def__descriptor : &tf__graph_def__descriptor, error);
  if (!extent || !classify(extent, &is_meta_graph, error)) return false;
  if (is_meta_graph) state->meta_graph = extent;
  Arena scratch = message_arena();
  bool ok = read_graph(checkpoint, state, extent, &scratch, error);
  arena_free(&scratch);
  return ok;
}

static bool add_variables(Checkpoint *checkpoint, Error *error) {
  const Graph *state = checkpoint->state;
  return !state->meta_graph || meta_graph_add_variables(checkpoint, state->meta_graph, error);
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Graph *state = checkpoint->state;
  return tf_put_versions(object, &state->versions, error) &&
         json_put(object, "nodes", json_integer((int64_t)state->n_nodes), error);
}

const Format graphdef_format = {
    .name = "graphdef",
    .suffixes = (const char *const[]){".pb", ".pbtxt", ".meta", NULL},
    .is_auxiliary = true,
    .probe = probe,
    .open = open_graph,
    .add_variables = add_variables,
    .add_metadata = add_metadata,
};
