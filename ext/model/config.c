#include "model/config.h"

#include "base/python_json.h"
#include "model/format.h"

static const Json *parse(Text text, Arena *arena, Error *error) {
  const Json *config = python_json_parse(text_without_bom(text), "", arena, error);
  if (config || error_is_fatal(error)) return config;
  return json_new(arena, json_string(text), error);
}

static const Json *read_config(File *file, Arena *arena, Error *error) {
  if (file->size > MAX_CONFIG_BYTES) {
    error_set(error, FAULT_LIMIT, "%s: it is over the limit of 16 MiB", file->path);
    return NULL;
  }
  char *text = NEW(arena, char, file->size, error);
  if (!text || !file_read(file, 0, file->size, text, error)) return NULL;
  if (!file_unchanged(file, error)) return NULL;
  return parse((Text){text, file->size}, arena, error);
}

// A server's refusal doesn't show that nothing is there. But a URL that is signed is for one file,
// which is then read as if it had been downloaded alone.
static bool is_withheld(const File *file) {
  const FileStatus *status = &file->stored.status;
  if (status->kind != PATH_DENIED || !status->failure) return false;
  return !url_take_apart(text_of(file->path)).user.data;
}

static const char *path_beside(Checkpoint *checkpoint, const char *name, Error *error) {
  Text folder = path_folder(text_of(checkpoint->files.items[0]->path));
  return path_join(&checkpoint->arena, folder, text_of(name), error);
}

static bool load_beside(Checkpoint *checkpoint, const char *name, const Json **config,
                        Error *error) {
  const char *path = path_beside(checkpoint, name, error);
  if (!path) return false;
  File file;
  file_init(&file, checkpoint->snapshot, path);
  bool is_there = file_is_regular(&file) || is_withheld(&file);
  if (is_there) *config = read_config(&file, &checkpoint->arena, error);
  file_close(&file);
  return !is_there || *config;
}

// It is remembered under the address of its name.
static bool config_named(Checkpoint *checkpoint, const char *name, const Json **config,
                         Error *error) {
  *config = NULL;
  if (!checkpoint->name || !checkpoint->format->takes_config) return true;
  const Json **kept = memo_find(&checkpoint->memos, name);
  if (!kept) {
    kept = NEW(&checkpoint->arena, const Json *, 1, error);
    if (!kept || !load_beside(checkpoint, name, kept, error)) return false;
    if (!memo_keep(&checkpoint->memos, name, kept, error)) return false;
  }
  *config = *kept;
  return true;
}

bool checkpoint_config(Checkpoint *checkpoint, const Json **config, Error *error) {
  const char *first = checkpoint->name ? checkpoint->files.items[0]->path : "";
  bool is_adapter = text_starts(path_base(text_of(first)), "adapter_model");
  return config_named(checkpoint, is_adapter ? "adapter_config.json" : "config.json", config,
                      error);
}

bool checkpoint_config_is_certain(Checkpoint *checkpoint, Error *error) {
  if (!checkpoint->name || !checkpoint->format->takes_config) return true;
  const char *path = path_beside(checkpoint, "config.json", error);
  if (!path) return false;
  const Error *refusal = snapshot_refusal(checkpoint->snapshot, path);
  if (refusal) *error = *refusal;
  return !refusal;
}

bool checkpoint_quantize_config(Checkpoint *checkpoint, const Json **config, Error *error) {
  return config_named(checkpoint, "quantize_config.json", config, error);
}
