// A GraphDef, or a `.meta` file that stands alone.
#include "container/prototext.h"
#include "format/proto_values.h"
#include "format/tensorflow/graph.h"
#include "format/tensorflow/meta_graph.h"
#include "model/variable.h"

typedef struct {
  Extent *meta_graph; // NULL for a plain GraphDef
  Tf__VersionDef versions;
  size_t n_nodes;
} Graph;

static Match probe(const Probe *probe) {
  // The tags of a node or a meta graph's info, of a library or a graph, and of the versions.
  bool is_possible = strchr("\x0a\x12\x22", probe->head.data[0]) ||
                     prototext_may_start(probe->head, &tf__graph_def__descriptor) ||
                     prototext_may_start(probe->head, &tf__meta_graph_def__descriptor);
  return is_possible ? MATCH_POSSIBLE : MATCH_NO;
}

static bool is_node(const WireSurvey *survey) {
  uint64_t name_and_op = FIELD(NODE_NAME) | FIELD(NODE_OP);
  if ((survey->payloads & name_and_op) != name_and_op) return false;
  return survey_within_fields(survey, 0, FIELDS(NODE_NAME, NODE_LAST_FIELD));
}

// It looks for a first node both where a graph has one, and where a meta graph has.
static bool classify(Extent *extent, bool *is_meta_graph, Error *error) {
  WireSurvey top, own_node, inner_graph, inner_node;
  Error cut;
  bool is_whole = wire_survey(extent, 0, extent->size, &top, &cut);
  if (!wire_survey_within(extent, &top, GRAPH_NODE, &own_node, error) ||
      !wire_survey_within(extent, &top, META_GRAPH_GRAPH, &inner_graph, error) ||
      !wire_survey_within(extent, &inner_graph, GRAPH_NODE, &inner_node, error))
    return decline_if_unparsed(error);
  if (!is_whole) {
    *error = cut;
    // A node shows that it is ours, and damaged.
    if (is_node(&own_node) || is_node(&inner_node)) return false;
    return decline_if_unparsed(error);
  }
  *is_meta_graph = is_node(&inner_node);
  if (*is_meta_graph) return true;

  // A meta graph's saver has the number of a graph's old version.
  bool has_saver = top.payloads & FIELD(META_GRAPH_SAVER);
  bool has_graph_fields =
      survey_within_fields(&top, FIELD(GRAPH_OLD_VERSION), FIELDS(GRAPH_NODE, GRAPH_LAST_FIELD));
  bool has_no_nodes = !(top.payloads & FIELD(GRAPH_NODE));
  if (has_graph_fields && !has_saver && (is_node(&own_node) || has_no_nodes)) return true;
  return decline(error, "it is not a TensorFlow graph");
}

static const ProtobufCMessageDescriptor *type_of(bool is_meta_graph) {
  return is_meta_graph ? &tf__meta_graph_def__descriptor : &tf__graph_def__descriptor;
}

static bool read_graph(Checkpoint *checkpoint, Graph *state, Extent *extent, Arena *scratch,
                       Error *error) {
  static const LeftInFile left[] = {
      TENSOR_PROTO_VALUES,
      {&tf__node_def__descriptor, FIELD(NODE_INPUT) | FIELD(NODE_DEVICE)},
      {&tf__meta_graph_def__descriptor, ~FIELD(META_GRAPH_GRAPH)},
      {0}};
  bool is_meta_graph = state->meta_graph != NULL;
  const void *message = message_load(extent, type_of(is_meta_graph), left, scratch, error);
  if (!message) return false;
  const Tf__GraphDef *graph =
      is_meta_graph ? ((const Tf__MetaGraphDef *)message)->graph_def : message;
  if (!graph) return true;
  if (graph->versions) state->versions = *graph->versions;
  state->n_nodes = graph->n_node;
  return graph_add_constants(checkpoint, graph, extent, error);
}

static bool open_graph(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Graph *state = NEW(&checkpoint->arena, Graph, 1, error);
  Probe probe;
  if (!state || !probe_file(&probe, whole->file, error)) return false;
  checkpoint->state = state;
  bool is_text_of_meta_graph;
  if (!prototext_starts(whole->file, probe.head, type_of(true), &is_text_of_meta_graph, error))
    return false;
  Extent *extent = protobuf_extent(checkpoint, whole->file, type_of(is_text_of_meta_graph), error);
  bool is_meta_graph;
  if (!extent || !classify(extent, &is_meta_graph, error)) return false;
  if (is_meta_graph) state->meta_graph = extent;

  Arena scratch = message_arena();
  bool ok = read_graph(checkpoint, state, extent, &scratch, error);
  arena_free(&scratch);
  return ok;
}

static bool add_variables(Checkpoint *checkpoint, Error *error) {
  const Graph *state = checkpoint->state;
  if (!state->meta_graph) return true;
  if (!meta_graph_add_variables(checkpoint, state->meta_graph, error)) return false;
  // A graph that stands alone claims no values for them.
  for (size_t i = 0; i < checkpoint->variables.count; i++)
    checkpoint->variables.items[i]->is_in_graph = false;
  return true;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Graph *state = checkpoint->state;
  return tf_put_versions(object, &state->versions, error) &&
         json_put(object, "nodes", json_integer((int64_t)state->n_nodes), error);
}

const Format graphdef_format = {
    .name = "graphdef",
    .needs_no_weights = true,
    .suffixes = (const char *const[]){".pb", ".pbtxt", ".meta", NULL},
    .is_auxiliary = true,
    .probe = probe,
    .open = open_graph,
    .add_variables = add_variables,
    .add_metadata = add_metadata,
};
