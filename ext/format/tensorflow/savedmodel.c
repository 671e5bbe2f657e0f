// A SavedModel: saved_model.pb, or .pbtxt, and a V2 bundle in variables/.
#include "container/prototext.h"
#include "format/proto_values.h"
#include "format/tensorflow/graphdef.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v2.h"

// The name of the bundle's folder, and its prefix there.
#define VARIABLES "variables"

extern const Format savedmodel_format;

static const char *const model_names[] = {"saved_model.pb", "saved_model.pbtxt", NULL};

typedef struct {
  File *file;
  Extent *extent; // from its first use: listing a bundle doesn't need the graph
  Bundle bundle;
} Model;

static const Tf__SavedModel *load(Checkpoint *checkpoint, const LeftInFile *left, Arena *scratch,
                                  Error *error) {
  Model *model = checkpoint->state;
  if (!model->extent)
    model->extent = protobuf_extent(checkpoint, model->file, &tf__saved_model__descriptor, error);
  const Tf__SavedModel *saved =
      model->extent
          ? message_load(model->extent, &tf__saved_model__descriptor, left, scratch, error)
          : NULL;
  if (saved && (saved->n_meta_graphs || malformed(error, "it holds no meta graph")) &&
      file_unchanged(model->file, error))
    return saved;
  return error_wrap(error, "%s", file_label(model->file)), NULL;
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

static bool add_constants(Checkpoint *checkpoint, Error *error) {
  static const LeftInFile left[] = {TENSOR_PROTO_VALUES, {0}};
  const Model *model = checkpoint->state;
  Arena scratch = message_arena();
  const Tf__SavedModel *saved = load(checkpoint, left, &scratch, error);
  bool ok = saved &&
            (!declares_variables(saved) ||
             fail(error, FAULT_MISSING_SHARD,
                  "it declares variables, but variables/variables.index is missing beside it")) &&
            graph_add_constants(checkpoint, saved->meta_graphs[0]->graph_def, model->extent, error);
  arena_free(&scratch);
  return ok;
}

// For a BLOB, or a file under another name: field 1 is a number, and field 2 holds a graph.
static bool check_is_model(Checkpoint *checkpoint, Model *model, Error *error) {
  WireSurvey top, meta, graph;
  Extent *extent = model->extent =
      protobuf_extent(checkpoint, model->file, &tf__saved_model__descriptor, error);
  if (!extent) return false;
  if (!wire_survey(extent, 0, extent->size, &top, error) ||
      !wire_survey_within(extent, &top, 2, &meta, error) ||
      !wire_survey_within(extent, &meta, 2, &graph, error))
    return decline_if_unparsed(error);
  return (survey_within_fields(&top, FIELD(1), FIELD(2)) && graph.payloads & FIELD(1)) ||
         decline(error, "it is not a SavedModel");
}

static bool open_model(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  Model *model = checkpoint->state = NEW(&checkpoint->arena, Model, 1, error);
  if (!model) return false;
  model->file = file;
  Text path = text_of(file->path);
  if (!file->path || !text_is_any(path_base(path), model_names))
    return check_is_model(checkpoint, model, error) && add_constants(checkpoint, error);
  const char *index_path =
      path_join(&checkpoint->arena, path_folder(path), TEXT("variables/variables.index"), error);
  if (!index_path) return false;
  if (snapshot_status(checkpoint->snapshot, index_path).kind == PATH_ABSENT)
    return add_constants(checkpoint, error);
  File *index = checkpoint_add_file(checkpoint, index_path, error);
  return index && bundle_open(checkpoint, index, &model->bundle, error);
}

static bool read_variables(Checkpoint *checkpoint, Arena *scratch, Error *error) {
  static const LeftInFile objects_only[] = {{&tf__meta_graph_def__descriptor, ~FIELD(7)}, {0}};
  const Model *model = checkpoint->state;
  const Tf__SavedModel *saved = load(checkpoint, objects_only, scratch, error);
  if (!saved) return false;
  const Tf__SavedObjectGraph *objects = saved->meta_graphs[0]->object_graph_def;
  if (objects && objects->n_nodes) return trackable_add_variables(checkpoint, objects, error);
  return (saved = load(checkpoint, left_for_variables, scratch, error)) &&
         meta_graphs_add_variables(checkpoint, saved->meta_graphs, saved->n_meta_graphs,
                                   model->extent, error);
}

static bool add_variables(Checkpoint *checkpoint, Error *error) {
  if (!((const Model *)checkpoint->state)->bundle.prefix.data) return true;
  Arena scratch = message_arena();
  bool ok = read_variables(checkpoint, &scratch, error);
  arena_free(&scratch);
  return ok;
}

static bool put_tensors(Json *signature, const char *key, Tf__TensorInfoEntry **entries,
                        size_t count, Arena *arena, Error *error) {
  Json *tensors = json_put(signature, key, json_object(), error);
  for (size_t i = 0; tensors && i < count; i++) {
    const Tf__TensorInfo *info = entries[i]->value;
    if (!info) continue;
    const Dtype *dtype = tf_dtype(arena, info->dtype, error);
    if (!dtype) return false;
    Json *object = json_put_at(tensors, bytes_text(entries[i]->key), json_object(), error);
    if (!object || !json_put(object, "name", json_string(bytes_text(info->name)), error) ||
        !json_put(object, "dtype", json_string(text_of(dtype->name)), error) ||
        !tf_put_shape(object, info->tensor_shape, error))
      return false;
  }
  return tensors;
}

static bool put_meta_graph(Json *object, const Tf__MetaGraphDef *meta, Arena *arena, Error *error) {
  const Tf__MetaInfoDef *info = meta->meta_info_def;
  if (info && info->tensorflow_version.len &&
      !json_put(object, "tensorflow_version", json_string(bytes_text(info->tensorflow_version)),
                error))
    return false;
  Json *tags = json_put(object, "tags", json_array(), error);
  for (size_t i = 0; tags && info && i < info->n_tags; i++)
    if (!json_push(tags, json_string(bytes_text(info->tags[i])), error)) return false;
  Json *signatures = tags ? json_put(object, "signatures", json_object(), error) : NULL;
  for (size_t i = 0; signatures && i < meta->n_signature_def; i++) {
    const Tf__SignatureDef *definition = meta->signature_def[i]->value;
    if (!definition) continue;
    Json *signature =
        json_put_at(signatures, bytes_text(meta->signature_def[i]->key), json_object(), error);
    if (!signature ||
        !json_put(signature, "method", json_string(bytes_text(definition->method_name)), error) ||
        !put_tensors(signature, "inputs", definition->inputs, definition->n_inputs, arena, error) ||
        !put_tensors(signature, "outputs", definition->outputs, definition->n_outputs, arena,
                     error))
      return false;
  }
  return signatures;
}

// The first meta graph is at the top level, since there is seldom another.
static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  static const LeftInFile left[] = {{&tf__meta_graph_def__descriptor, ~(FIELD(1) | FIELD(5))}, {0}};
  Arena scratch = message_arena();
  const Tf__SavedModel *saved = load(checkpoint, left, &scratch, error);
  bool ok = saved && put_meta_graph(object, saved->meta_graphs[0], &scratch, error);
  Json *others = ok && saved->n_meta_graphs > 1
                     ? json_put(object, "other_meta_graphs", json_array(), error)
                     : NULL;
  for (size_t i = 1; ok && i < saved->n_meta_graphs; i++) {
    Json *other = others ? json_push(others, json_object(), error) : NULL;
    ok = other && put_meta_graph(other, saved->meta_graphs[i], &scratch, error);
  }
  arena_free(&scratch);
  return ok;
}

static Match probe(const Probe *probe) {
  bool is_possible = strchr("\x08\x12", probe->head.data[0]) ||
                     prototext_starts(probe->head, &tf__saved_model__descriptor);
  return is_possible ? MATCH_POSSIBLE : MATCH_NO;
}

// Claims the folder if it holds a model's main file.
static bool claim_model(Finder *finder, Text folder, Location *location, Error *error) {
  for (const char *const *name = model_names; *name; name++) {
    const char *path = path_join(finder->arena, folder, text_of(*name), error);
    if (!path) return false;
    PathKind kind = snapshot_kind(finder->snapshot, text_of(path), "");
    if (kind == PATH_ABSENT || kind == PATH_DENIED) continue;
    *location = (Location){path_with(finder->arena, folder, "", error), path, &savedmodel_format};
    return location->name;
  }
  return true;
}

// Whether it is named like something that lies directly in a model's folder.
static bool is_model_entry(Text path) {
  static const char *const companions[] = {"fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb",
                                           VARIABLES, NULL};
  return text_is_any(path_base(path), model_names) || text_is_any(path_base(path), companions);
}

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  Text prefix = path;
  bundle_drop_ending(&prefix);
  Text folder = path_folder(path);
  if (text_is(path_base(prefix), VARIABLES) && text_is(path_base(folder), VARIABLES))
    return claim_model(finder, path_folder(folder), location, error);
  return !is_model_entry(path) || claim_model(finder, folder, location, error);
}

// Only variables/ is the model's alone: a run may keep its checkpoints in the model's own folder.
static bool claim_folder(Finder *finder, Text folder, FolderClaim *claimed, Error *error) {
  if (!claim_model(finder, folder, &claimed->location, error)) return false;
  if (claimed->location.name || !is_model_entry(folder)) return true;
  if (!claim_model(finder, path_folder(folder), &claimed->location, error)) return false;
  claimed->is_exclusive = claimed->location.name != NULL;
  return true;
}

const Format savedmodel_format = {
    .name = "savedmodel",
    .sums_are_in_index = true,
    .claim = claim,
    .claim_folder = claim_folder,
    .probe = probe,
    .open = open_model,
    .add_variables = add_variables,
    .add_metadata = add_metadata,
};
