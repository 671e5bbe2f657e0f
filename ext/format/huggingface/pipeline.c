// A diffusers pipeline: a subfolder for each component, and model_index.json, which has members
// such as "unet": ["diffusers", "UNet2DConditionModel"] and "safety_checker": [null, null].
// Its models are checkpoints of other formats. This one stands for a model that has no weights.
#include "base/bounds.h"
#include "format/huggingface/names.h"
#include "model/format.h"

extern const Format pipeline_format;

// `*index` is NULL if the folder has none. One that can't be parsed names no component.
static bool read_index(Finder *finder, Text folder, const Json **index, Error *error) {
  *index = NULL;
  if (snapshot_kind(finder->snapshot, folder, "/" PIPELINE_INDEX) != PATH_FILE) return true;
  const char *path = path_join(finder->arena, folder, TEXT(PIPELINE_INDEX), error);
  Text text;
  if (!path || !file_read_head(finder->snapshot, path, MAX_PIPELINE_INDEX_BYTES, finder->arena,
                               &text, error))
    return false;
  *index = json_parse(text_without_bom(text), finder->arena, error);
  if (!*index && !error_is_fatal(error)) *index = json_new(finder->arena, json_object(), error);
  return *index != NULL;
}

static bool is_model(const Json *component) {
  static const char *const weightless[] = {"Scheduler", "Tokenizer", "Processor", "Extractor",
                                           "Guidance"};
  if (!json_is(component, JSON_ARRAY) || component->count != 2) return false;
  Text class_name = json_text(json_first(component)->next);
  if (!class_name.data) return false;
  for (size_t i = 0; i < COUNT(weightless); i++)
    if (text_contains(class_name, weightless[i])) return false;
  return true;
}

static bool has_only_companions(Finder *finder, Text folder, bool *has_only, Error *error) {
  Strings names;
  if (!snapshot_list(finder->snapshot, folder, &names, error)) return false;
  *has_only = true;
  for (size_t i = 0; *has_only && i < names.count; i++) {
    Text name = text_of(names.items[i]);
    *has_only = is_companion_name(name) || path_drop_temporary(&name);
  }
  return true;
}

static bool locate_component(Finder *finder, Text folder, Location *location, Error *error) {
  const char *name = path_with(finder->arena, folder, "", error);
  if (!name) return false;
  const char *index = path_join(finder->arena, path_folder(folder), TEXT(PIPELINE_INDEX), error);
  if (!index) return false;
  *location = (Location){name, index, &pipeline_format};
  return true;
}

static bool claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  if (snapshot_kind(finder->snapshot, folder, "/config.json") != PATH_FILE) return true;
  bool is_weightless;
  if (!has_only_companions(finder, folder, &is_weightless, error)) return false;
  bool has_parent = !text_equal(path_folder(folder), folder);
  if (!is_weightless || !has_parent) return true;
  const Json *index;
  if (!read_index(finder, path_folder(folder), &index, error)) return false;
  const Json *component = json_get_at(index, path_base(folder));
  if (!index || (component && !is_model(component))) return true;
  return locate_component(finder, folder, &claim->location, error);
}

static bool add_if_lost(Finder *finder, Text folder, Text name, Locations *lost, Error *error) {
  if (!path_stays_inside(name) || path_base(name).size != name.size) return true;
  const char *path = path_join(finder->arena, folder, name, error);
  if (!path) return false;
  PathKind kind = snapshot_status(finder->snapshot, path).kind;
  bool is_lost = kind == PATH_ABSENT;
  if (kind == PATH_FOLDER && !has_only_companions(finder, text_of(path), &is_lost, error))
    return error_is_denial(error);
  if (!is_lost) return true;
  Location location;
  if (!locate_component(finder, text_of(path), &location, error)) return false;
  return APPEND(finder->arena, *lost, location, error);
}

static bool add_lost(Finder *finder, Text folder, Locations *lost, Error *error) {
  const Json *index;
  if (!read_index(finder, folder, &index, error)) return false;
  if (!json_is(index, JSON_OBJECT)) return true;
  for (const Json *component = json_first(index); component; component = component->next)
    if (is_model(component) && !add_if_lost(finder, folder, component->key, lost, error))
      return false;
  return true;
}

static bool refuse_component(Checkpoint *checkpoint, Extent *whole, Error *error) {
  (void)checkpoint;
  return fail(error, FAULT_MISSING_SHARD,
              "it is a model of the pipeline %s, but its weights are missing", whole->file->path);
}

// It has no name, since the format of weights that are missing is not known.
const Format pipeline_format = {
    .claim_folder = claim_folder,
    .add_lost = add_lost,
    .open = refuse_component,
};
