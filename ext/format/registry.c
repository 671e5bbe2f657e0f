#include "format/registry.h"

#include "format/foreign.h"
#include "format/formats.h"

// Claims are tried in this order. So are the formats that have no magic number.
static const Format *const formats[] = {
    &savedmodel_format, &tf_v2_format,       &tf_v1_format,    &shard_index_format,
    &gguf_format,       &safetensors_format, &pytorch_format,  &numpy_format,
    &onnx_format,       &tensorproto_format, &graphdef_format,
};

bool format_claim(Finder *finder, Text path, Location *location, Error *error) {
  *location = (Location){0};
  for (size_t i = 0; i < COUNT(formats) && !location->name; i++)
    if (formats[i]->claim && !formats[i]->claim(finder, path, location, error)) return false;
  return true;
}

// "pytorch_model-00001-of-00002.bin" ends as "pytorch_model.bin" does, and "m.ckpt-7" as "m.ckpt".
static bool ends_as(Text path, const char *suffix) {
  const char *extension = strchr(suffix, '.');
  Text stem = path;
  if (!text_ends_folded(stem, extension)) {
    bool has_step = text_drop_digits(&stem).size && text_drop(&stem, "-");
    return has_step && !strcmp(suffix, ".ckpt") && text_ends_folded(stem, suffix);
  }
  stem.size -= strlen(extension);
  uint64_t shards;
  path_drop_shard(&stem, &shards);
  Text word = {suffix, (size_t)(extension - suffix)};
  return stem.size >= word.size && text_equal_folded(text_from(stem, stem.size - word.size), word);
}

const Format *format_suggested_by(Text path) {
  for (size_t i = 0; i < COUNT(formats); i++)
    for (const char *const *suffix = formats[i]->suffixes; suffix && *suffix; suffix++)
      if (ends_as(path, *suffix)) return formats[i];
  return NULL;
}

typedef struct {
  Snapshot *snapshot;
  const char *name, *path;
  Text blob;
} Input;

static Checkpoint *open_as(const Format *format, const Input *input, Error *error) {
  Checkpoint *checkpoint = checkpoint_new(input->snapshot, input->name, error);
  if (!checkpoint) return NULL;
  checkpoint->format = format;
  checkpoint->n_shards = 1;
  Text copy;
  File *file = input->path ? checkpoint_add_file(checkpoint, input->path, error)
               : arena_text(&checkpoint->arena, input->blob, &copy, error)
                   ? checkpoint_add_memory(checkpoint, NULL, copy, error)
                   : NULL;
  bool ok = file && checkpoint_open_file(checkpoint, file, error);
  // A listing that was read while its files were being rewritten may mix two saves.
  for (size_t i = 0; ok && i < checkpoint->files.count; i++)
    ok = file_unchanged(checkpoint->files.items[i], error);
  if (ok) return checkpoint;
  checkpoint_release(checkpoint);
  return NULL;
}

static const Format *certain_format(const Probe *probe) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->probe && formats[i]->probe(probe) == MATCH_CERTAIN) return formats[i];
  return NULL;
}

// Whether the error is about the file's surroundings, so that no other format need be tried.
static bool ends_the_search(const Error *error) {
  return error_is_fatal(error) || error->fault == FAULT_UNREADABLE || error->fault == FAULT_CHANGED;
}

typedef enum { TRY_MAIN = 1, TRY_INCIDENTAL = 2, TRY_ALL = 3 } Candidates;

// The error is that of the first format that took the file for its own, if any did.
static Checkpoint *try_formats(const Input *input, const Probe *probe, Candidates candidates,
                               Error *error) {
  error_set(error, FAULT_NOT_CHECKPOINT, "it is not a checkpoint in any format that can be read");
  for (size_t i = 0; i < COUNT(formats) && !ends_the_search(error); i++) {
    const Format *format = formats[i];
    if (!(candidates & (format->is_incidental ? TRY_INCIDENTAL : TRY_MAIN)) || !format->probe ||
        format->probe(probe) != MATCH_POSSIBLE)
      continue;
    Error attempt;
    Checkpoint *checkpoint = open_as(format, input, &attempt);
    if (checkpoint) return checkpoint;
    if (ends_the_search(&attempt) ||
        (error->fault == FAULT_NOT_CHECKPOINT && attempt.fault != FAULT_NOT_CHECKPOINT))
      *error = attempt;
  }
  return NULL;
}

static Checkpoint *open_by_content(const Input *input, File *file, Error *error) {
  Probe probe;
  if (!probe_file(&probe, file, error)) return NULL;
  const Format *format = certain_format(&probe);
  if (format) return open_as(format, input, error);
  Checkpoint *checkpoint = try_formats(input, &probe, TRY_ALL, error);
  if (checkpoint || error->fault != FAULT_NOT_CHECKPOINT || !refuse_foreign(&probe, error))
    return checkpoint;
  format = input->path ? format_suggested_by(text_of(input->path)) : NULL;
  return format ? open_as(format, input, error) : NULL;
}

Checkpoint *checkpoint_open(Snapshot *snapshot, const Location *location, Error *error) {
  Input input = {.snapshot = snapshot, .name = location->name, .path = location->path};
  Checkpoint *checkpoint;
  if (location->format) {
    checkpoint = open_as(location->format, &input, error);
  } else {
    File file;
    file_init(&file, snapshot, location->path);
    checkpoint = open_by_content(&input, &file, error);
    file_close(&file);
  }
  if (!checkpoint) error_blame(error, location->name, (Text){0});
  return checkpoint;
}

Checkpoint *checkpoint_open_blob(Snapshot *snapshot, Text bytes, Error *error) {
  File file;
  file_init_memory(&file, snapshot->storage, NULL, bytes);
  Checkpoint *checkpoint =
      open_by_content(&(Input){.snapshot = snapshot, .blob = bytes}, &file, error);
  if (!checkpoint) error_blame(error, NULL, (Text){0});
  return checkpoint;
}

bool format_recognises(Snapshot *snapshot, const char *path, bool incidental, bool *recognised,
                       Error *error) {
  File file;
  Probe probe;
  file_init(&file, snapshot, path);
  *recognised = false;
  if (probe_file(&probe, &file, error) && !(*recognised = certain_format(&probe))) {
    Input input = {.snapshot = snapshot, .name = path, .path = path};
    Checkpoint *checkpoint =
        try_formats(&input, &probe, incidental ? TRY_INCIDENTAL : TRY_MAIN, error);
    *recognised = checkpoint;
    checkpoint_release(checkpoint);
  }
  file_close(&file);
  // A file that we may not open is no concern of ours, but one that we failed to read might be.
  return *recognised || !ends_the_search(error) || error->fault == FAULT_CHANGED ||
         error_is_denial(error);
}

const Writer *format_writer(size_t index) {
  for (size_t i = 0; i < COUNT(formats); i++)
    if (formats[i]->writer && index-- == 0) return formats[i]->writer;
  return NULL;
}
