// A SavedModel: saved_model.pb, or .pbtxt, and a V2 bundle in variables/.
#include "container/prototext.h"
#include "format/proto_values.h"
#include "format/tensorflow/graph.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/patcher.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v2.h"

// The name of the bundle's folder, and its prefix there.
#define VARIABLES "variables"
#define INDEX_PATH VARIABLES "/" VARIABLES INDEX_ENDING

#define CHUNKED_NAME "saved_model.cpb"

extern const Format savedmodel_format;

static const char *const model_names[] = {"saved_model.pb", "saved_model.pbtxt", NULL};

static const LeftInFile left_values[] = {TENSOR_PROTO_VALUES, {0}};

typedef struct {
  File *file;     // NULL if it has been lost
  Extent *extent; // from its first use: listing a bundle doesn't need the graph
  Bundle bundle;
  bool lists_constants; // since it has no variables
} Model;

static bool find_extent(Checkpoint *checkpoint, Model *model, Error *error) {
  if (!model->extent)
    model->extent = protobuf_extent(checkpoint, model->file, &tf__saved_model__descriptor, error);
  return model->extent;
}

// The result has at least one meta graph.
static const Tf__SavedModel *load(Checkpoint *checkpoint, const LeftInFile *left, Arena *scratch,
                                  Error *error) {
  Model *model = checkpoint->state;
  const Tf__SavedModel *saved = NULL;
  if (find_extent(checkpoint, model, error))
    saved = message_load(model->extent, &tf__saved_model__descriptor, left, scratch, error);
  if (saved && saved->n_meta_graphs == 0)
    malformed(error, "it holds no meta graph");
  else if (saved && file_unchanged(model->file, error))
    return saved;
  error_wrap(error, "%s", file_label(model->file));
  return NULL;
}

static bool declares_variables(const Tf__SavedModel *saved) {
  for (size_t i = 0; i < saved->n_meta_graphs; i++) {
    const Tf__SavedObjectGraph *objects = saved->meta_graphs[i]->object_graph_def;
    for (size_t j = 0; objects && j < objects->n_nodes; j++)
      if (objects->nodes[j]->variable) return true;
    if (meta_graph_declares_variables(saved->meta_graphs[i])) return true;
  }
  return false;
}

static bool list_constants(Checkpoint *checkpoint, Error *error) {
  Model *model = checkpoint->state;
  Arena scratch = message_arena();
  const Tf__SavedModel *saved = load(checkpoint, left_values, &scratch, error);
  bool ok = saved != NULL;
  model->lists_constants = saved && !declares_variables(saved);
  if (model->lists_constants)
    ok = graph_add_constants(checkpoint, saved->meta_graphs[0]->graph_def, model->extent, error);
  else if (saved && !model->bundle.prefix.data)
    ok = fail(error, FAULT_MISSING_SHARD,
              "it declares variables, but " INDEX_PATH " is missing beside it");
  arena_free(&scratch);
  return ok;
}

// A single string is as a rule a path, a message or a name, which differ between saves of one
// model. The lists of keys for saving and restoring only repeat the bundle's.
static bool is_bookkeeping(const Tensor *constant) {
  if (constant->dtype->kind != KIND_STRING) return false;
  return constant->shape.rank == 0 || text_ends(constant->name, "/tensor_names") ||
         text_ends(constant->name, "/shape_and_slices");
}

static void drop_bookkeeping(GrowingTensors *constants) {
  size_t n_kept = 0;
  for (size_t i = 0; i < constants->count; i++)
    if (!is_bookkeeping(constants->items[i])) constants->items[n_kept++] = constants->items[i];
  constants->count = n_kept;
}

static bool add_constants(Checkpoint *checkpoint, Error *error) {
  const Model *model = checkpoint->state;
  if (!model->file) return true;
  Arena scratch = message_arena();
  const Tf__SavedModel *saved = load(checkpoint, left_values, &scratch, error);
  bool ok = saved != NULL;
  for (size_t i = model->lists_constants ? 1 : 0; ok && i < saved->n_meta_graphs; i++)
    ok = graph_add_constants(checkpoint, saved->meta_graphs[i]->graph_def, model->extent, error);
  arena_free(&scratch);
  drop_bookkeeping(&checkpoint->tensors);
  return ok;
}

// TF2 writes a bundle even for a model that has no variables, to hold the object graph.
static bool may_hold_variables(const Checkpoint *checkpoint) {
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Text name = checkpoint->tensors.items[i]->name;
    if (text_ends(name, VALUE_KEY_ENDING)) return true;
    if (!is_object_key(name) && !text_is(name, OBJECT_GRAPH_KEY)) return true;
  }
  return checkpoint->flaws.count > 0;
}

// The variables can still be read.
static bool open_without_graph(Checkpoint *checkpoint, File *index, Model *model, Error *error) {
  if (!bundle_open(checkpoint, index, &model->bundle, error)) return false;
  error_set(error, FAULT_GRAPH_MISMATCH, "%s: it has a SavedModel's variables, but %s is missing",
            checkpoint->name, model_names[0]);
  return checkpoint_defer(checkpoint, (Text){0}, false, error);
}

// For a BLOB, or a file under another name.
static bool check_is_model(Checkpoint *checkpoint, Model *model, Error *error) {
  if (!find_extent(checkpoint, model, error)) return false;
  Extent *extent = model->extent;
  WireSurvey top, meta, graph;
  if (!wire_survey(extent, 0, extent->size, &top, error) ||
      !wire_survey_within(extent, &top, MODEL_META_GRAPH, &meta, error) ||
      !wire_survey_within(extent, &meta, META_GRAPH_GRAPH, &graph, error))
    return decline_if_unparsed(error);
  bool has_model_fields =
      survey_within_fields(&top, FIELD(MODEL_SCHEMA_VERSION), FIELD(MODEL_META_GRAPH));
  bool has_nodes = graph.payloads & FIELD(GRAPH_NODE);
  if (has_model_fields && has_nodes) return true;
  return decline(error, "it is not a SavedModel");
}

static bool open_model(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Model *model = NEW(&checkpoint->arena, Model, 1, error);
  if (!model) return false;
  checkpoint->state = model;
  Text path = text_of(whole->file->path);
  if (text_ends(path, INDEX_PATH)) return open_without_graph(checkpoint, whole->file, model, error);
  if (path.data && text_is(path_base(path), CHUNKED_NAME))
    return fail(error, FAULT_UNSUPPORTED,
                "it is a chunked SavedModel (" CHUNKED_NAME "): that format is not read. For its "
                "variables alone, name " INDEX_PATH " in it");
  model->file = whole->file;
  if (!path.data || !text_is_any(path_base(path), model_names))
    return check_is_model(checkpoint, model, error) && list_constants(checkpoint, error);

  const char *index_path =
      path_join(&checkpoint->arena, path_folder(path), TEXT(INDEX_PATH), error);
  if (!index_path) return false;
  if (snapshot_status(checkpoint->snapshot, index_path).kind == PATH_ABSENT)
    return list_constants(checkpoint, error);
  File *index = checkpoint_add_file(checkpoint, index_path, error);
  if (!index || !bundle_open(checkpoint, index, &model->bundle, error)) return false;
  return may_hold_variables(checkpoint) || list_constants(checkpoint, error);
}

// TF2 records them in an object graph, which is far quicker to read than TF1's collections.
static bool read_variables(Checkpoint *checkpoint, Arena *scratch, Error *error) {
  static const LeftInFile all_but_objects[] = {
      {&tf__meta_graph_def__descriptor, ~FIELD(META_GRAPH_OBJECTS)}, {0}};
  const Tf__SavedModel *saved = load(checkpoint, all_but_objects, scratch, error);
  if (!saved) return false;
  const Tf__SavedObjectGraph *objects = saved->meta_graphs[0]->object_graph_def;
  if (objects && objects->n_nodes) return trackable_add_variables(checkpoint, objects, error);

  saved = load(checkpoint, left_for_variables, scratch, error);
  if (!saved) return false;
  const Model *model = checkpoint->state;
  return meta_graphs_add_variables(checkpoint, saved->meta_graphs, saved->n_meta_graphs,
                                   model->extent, error);
}

static bool add_variables(Checkpoint *checkpoint, Error *error) {
  const Model *model = checkpoint->state;
  if (model->lists_constants) return true;
  if (!model->file) return trackable_add_variables(checkpoint, NULL, error);
  Arena scratch = message_arena();
  bool ok = read_variables(checkpoint, &scratch, error);
  arena_free(&scratch);
  return ok;
}

static bool put_tensors(Json *signature, const char *key, Tf__TensorInfoEntry **entries,
                        size_t count, Arena *arena, Error *error) {
  Json *tensors = json_put(signature, key, json_object(), error);
  if (!tensors) return false;
  for (size_t i = 0; i < count; i++) {
    const Tf__TensorInfo *info = entries[i]->value;
    if (!info) continue;
    Json *object = json_put_at(tensors, bytes_text(entries[i]->key), json_object(), error);
    if (!object || !tf_put_text(object, "name", info->name, error)) return false;
    if (!tf_put_dtype(object, info->dtype, arena, error)) return false;
    if (!tf_put_shape(object, info->tensor_shape, error)) return false;
  }
  return true;
}

static bool put_signature(Json *signatures, const Tf__SignatureEntry *entry, Arena *arena,
                          Error *error) {
  const Tf__SignatureDef *definition = entry->value;
  if (!definition) return true;
  Json *object = json_put_at(signatures, bytes_text(entry->key), json_object(), error);
  if (!object || !tf_put_text(object, "method", definition->method_name, error)) return false;
  if (!put_tensors(object, "inputs", definition->inputs, definition->n_inputs, arena, error))
    return false;
  return put_tensors(object, "outputs", definition->outputs, definition->n_outputs, arena, error);
}

// `info` may be NULL.
static bool put_info(Json *object, const Tf__MetaInfoDef *info, Error *error) {
  bool has_version = info && info->tensorflow_version.len;
  if (has_version && !tf_put_text(object, "tensorflow_version", info->tensorflow_version, error))
    return false;
  Json *tags = json_put(object, "tags", json_array(), error);
  if (!tags) return false;
  for (size_t i = 0; info && i < info->n_tags; i++)
    if (!json_push(tags, json_string(bytes_text(info->tags[i])), error)) return false;
  return true;
}

static bool put_meta_graph(Json *object, const Tf__MetaGraphDef *meta, Arena *arena, Error *error) {
  if (!put_info(object, meta->meta_info_def, error)) return false;
  Json *signatures = json_put(object, "signatures", json_object(), error);
  if (!signatures) return false;
  for (size_t i = 0; i < meta->n_signature_def; i++)
    if (!put_signature(signatures, meta->signature_def[i], arena, error)) return false;
  return true;
}

// The first is at the top level, since there is seldom another.
static bool put_meta_graphs(Json *object, const Tf__SavedModel *saved, Arena *arena, Error *error) {
  if (!put_meta_graph(object, saved->meta_graphs[0], arena, error)) return false;
  if (saved->n_meta_graphs == 1) return true;
  Json *others = json_put(object, "other_meta_graphs", json_array(), error);
  if (!others) return false;
  for (size_t i = 1; i < saved->n_meta_graphs; i++) {
    Json *other = json_push(others, json_object(), error);
    if (!other || !put_meta_graph(other, saved->meta_graphs[i], arena, error)) return false;
  }
  return true;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  static const LeftInFile left[] = {
      {&tf__meta_graph_def__descriptor, ~(FIELD(META_GRAPH_INFO) | FIELD(META_GRAPH_SIGNATURES))},
      {0}};
  const Model *model = checkpoint->state;
  if (!model->file) return true;
  Arena scratch = message_arena();
  const Tf__SavedModel *saved = load(checkpoint, left, &scratch, error);
  bool ok = saved && put_meta_graphs(object, saved, &scratch, error);
  arena_free(&scratch);
  return ok;
}

static Match probe(const Probe *probe) {
  // The tags of the schema's version and of a meta graph.
  bool is_possible = strchr("\x08\x12", probe->head.data[0]) ||
                     prototext_may_start(probe->head, &tf__saved_model__descriptor);
  return is_possible ? MATCH_POSSIBLE : MATCH_NO;
}

// Claims the folder if it holds that file, which is then the one to open.
static bool claim_by(Finder *finder, Text folder, const char *name, Location *location,
                     Error *error) {
  const char *path = path_join(finder->arena, folder, text_of(name), error);
  if (!path) return false;
  PathKind kind = snapshot_kind(finder->snapshot, text_of(path), "");
  if (kind == PATH_ABSENT || kind == PATH_DENIED) return true;
  *location = (Location){path_with(finder->arena, folder, "", error), path, &savedmodel_format};
  return location->name;
}

// Claims the folder if it holds a model's main file, or variables that have lost theirs.
static bool claim_model(Finder *finder, Text folder, Location *location, Error *error) {
  static const char *const files[] = {"saved_model.pb", "saved_model.pbtxt", CHUNKED_NAME,
                                      INDEX_PATH};
  for (size_t i = 0; i < COUNT(files) && !location->name; i++)
    if (!claim_by(finder, folder, files[i], location, error)) return false;
  return true;
}

// The variables of a chunked model are left to be read as a checkpoint of their own.
static bool claim_for_variables(Finder *finder, Text folder, Location *location, Error *error) {
  if (!claim_model(finder, folder, location, error)) return false;
  if (text_ends(text_of(location->path), CHUNKED_NAME)) *location = (Location){0};
  return true;
}

// Whether it is named like something that lies directly in a model's folder.
static bool is_model_entry(Text path) {
  static const char *const companions[] = {"fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb",
                                           CHUNKED_NAME,     VARIABLES,           NULL};
  return text_is_any(path_base(path), model_names) || text_is_any(path_base(path), companions);
}

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  Text prefix = path;
  bool is_prefix = !bundle_drop_ending(&prefix);
  Text folder = path_folder(path);
  if (!text_is(path_base(prefix), VARIABLES) || !text_is(path_base(folder), VARIABLES))
    return !is_model_entry(path) || claim_model(finder, folder, location, error);
  if (!claim_for_variables(finder, path_folder(folder), location, error)) return false;
  // With no graph, whoever names the prefix means a plain checkpoint, and may write it again.
  if (is_prefix && text_ends(text_of(location->path), INDEX_PATH)) *location = (Location){0};
  return true;
}

// Only variables/ is the model's alone: a run may keep its checkpoints in the model's own folder.
static bool claim_folder(Finder *finder, Text folder, FolderClaim *claimed, Error *error) {
  if (!claim_model(finder, folder, &claimed->location, error)) return false;
  if (claimed->location.name || !is_model_entry(folder)) return true;
  if (!claim_for_variables(finder, path_folder(folder), &claimed->location, error)) return false;
  claimed->is_exclusive = claimed->location.name != NULL;
  return true;
}

const Format savedmodel_format = {
    .name = "savedmodel",
    .needs_no_weights = true,
    .sums_are_in_index = true,
    .claim = claim,
    .claim_folder = claim_folder,
    .probe = probe,
    .open = open_model,
    .add_variables = add_variables,
    .add_constants = add_constants,
    .add_metadata = add_metadata,
    .patcher = &savedmodel_patcher,
};
