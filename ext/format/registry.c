#include "format/registry.h"

#include "format/foreign.h"

// Claims are tried in this order. So are the formats that have no magic number.
#define EACH_FORMAT(X) \
  X(savedmodel_format) \
  X(tf_v2_format) \
  X(tf_v1_format) \
  X(state_file_format) \
  X(trainer_format) \
  X(pretrained_format) \
  X(hub_cache_format) \
  X(orbax_format) \
  X(distributed_format) \
  X(keras_folder_format) \
  X(pipeline_format) \
  X(shard_index_format) \
  X(keras_index_format) \
  X(shard_set_format) \
  X(gguf_format) \
  X(tflite_format) \
  X(safetensors_format) \
  X(pytorch_format) \
  X(pickle_format) \
  X(numpy_format) \
  X(keras_format) \
  X(flax_format) \
  X(tfjs_format) \
  X(onnx_format) \
  X(tensorproto_format) \
  X(graphdef_format)

#define DECLARE(format) extern const Format format;
#define ADDRESS(format) &(format),
EACH_FORMAT(DECLARE)
static const Format *const formats[] = {EACH_FORMAT(ADDRESS)};

const Format *format_at(size_t index) { return index < COUNT(formats) ? formats[index] : NULL; }

const Writer *format_writer(size_t index) {
  size_t n_passed = 0;
  for (size_t i = 0; i < COUNT(formats); i++) {
    if (!formats[i]->writer) continue;
    if (n_passed == index) return formats[i]->writer;
    n_passed++;
  }
  return NULL;
}

// "pytorch_model-00001-of-00002.bin" ends as "pytorch_model.bin" does.
static bool ends_as(Text path, const char *suffix) {
  const char *extension = strchr(suffix, '.');
  if (!text_ends_folded(path, extension)) return false;
  Text stem = text_head(path, path.size - strlen(extension));
  uint64_t n_shards;
  path_drop_shard(&stem, &n_shards);
  Text word = {suffix, (size_t)(extension - suffix)};
  return stem.size >= word.size && text_equal_folded(text_from(stem, stem.size - word.size), word);
}

static bool has_suffix_of(const Format *format, Text path) {
  Text stem = path;
  bool has_step =
      format->suffix_takes_step && text_drop_digits(&stem).size && text_drop(&stem, "-");
  for (const char *const *suffix = format->suffixes; suffix && *suffix; suffix++) {
    if (ends_as(path, *suffix)) return true;
    if (has_step && text_ends_folded(stem, *suffix)) return true;
  }
  return false;
}

const Format *format_suggested_by(Text path) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (has_suffix_of(formats[i], path)) return formats[i];
  return NULL;
}

bool format_is_unread(Text path) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->index && text_drop(&path, formats[i]->index->ending)) break;
  return is_foreign_name(path) && !format_suggested_by(path);
}

const Format *format_of_index(Text name) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->index && formats[i]->index->has_name(name)) return formats[i];
  return NULL;
}

const Format *format_of_pointer(Text name) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->pointer && text_is(name, formats[i]->pointer->name)) return formats[i];
  return NULL;
}

bool format_is_usual_name(Text name) {
  static const char *const stems[] = {"model",  "weights",    "checkpoint",  "ckpt",
                                      "params", "state_dict", "saved_model", NULL};
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->is_usual_name && formats[i]->is_usual_name(name)) return true;
  const char *dot = memchr(name.data, '.', name.size);
  return text_is_any(dot ? text_head(name, (size_t)(dot - name.data)) : name, stems);
}

bool format_claim(Finder *finder, Text path, Location *location, Error *error) {
  *location = (Location){0};
  for (size_t i = 0; i < COUNT(formats) && !location->name; i++)
    if (formats[i]->claim && !formats[i]->claim(finder, path, location, error)) return false;
  return true;
}

bool format_claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  *claim = (FolderClaim){0};
  for (size_t i = 0; i < COUNT(formats) && !claim->location.name; i++) {
    if (!formats[i]->claim_folder || formats[i]->claim_folder(finder, folder, claim, error))
      continue;
    // A folder that may not be listed is nobody's.
    if (!error_is_denial(error)) return false;
    *claim = (FolderClaim){0};
  }
  return true;
}

bool format_add_lost(Finder *finder, Text folder, Locations *lost, Error *error) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->add_lost && !formats[i]->add_lost(finder, folder, lost, error)) return false;
  return true;
}

bool format_redirect(Finder *finder, const char **folder, Error *error) {
  const char *target = NULL;
  for (size_t i = 0; i < COUNT(formats) && !target; i++)
    if (formats[i]->redirect && !formats[i]->redirect(finder, text_of(*folder), &target, error))
      return false;
  if (target) *folder = target;
  return true;
}

bool format_name_set(Arena *arena, Text path, const char **name, Error *error) {
  *name = NULL;
  for (size_t i = 0; i < COUNT(formats) && !*name; i++)
    if (formats[i]->name_set && !formats[i]->name_set(arena, path, name, error)) return false;
  return true;
}

bool format_drop_ending(Text *path) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->prefix && formats[i]->prefix->drop_ending(path)) return true;
  return false;
}

bool format_is_unfinished(Snapshot *snapshot, const char *path) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->is_unfinished && formats[i]->is_unfinished(snapshot, path)) return true;
  return false;
}

bool format_is_unfinished_save(Snapshot *snapshot, const char *path) {
  for (size_t i = 0; i < COUNT(formats); i++) {
    const Format *format = formats[i];
    if (format->is_unfinished_save && format->is_unfinished_save(snapshot, path)) return true;
  }
  return false;
}

bool format_choose(Finder *finder, Text folder, Locations *candidates, Error *error) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->choose && !formats[i]->choose(finder, folder, candidates, error)) return false;
  return true;
}
