#include "format/open.h"

#include "format/foreign.h"
#include "format/registry.h"

static const Format unfinished_format;

Location unfinished_save(const char *path) { return (Location){path, path, &unfinished_format}; }

// A file, or the bytes of one.
typedef struct {
  Snapshot *snapshot;
  const char *name, *path; // NULL for a BLOB
  Text blob;
} Input;

static File *add_input(Checkpoint *checkpoint, const Input *input, Error *error) {
  if (input->path) return checkpoint_add_file(checkpoint, input->path, error);
  Text copy;
  if (!arena_text(&checkpoint->arena, input->blob, &copy, error)) return NULL;
  return checkpoint_add_memory(checkpoint, NULL, copy, error);
}

static bool read_listing(Checkpoint *checkpoint, const Input *input, Error *error) {
  checkpoint->snapshot = witness_new(input->snapshot, &checkpoint->arena, error);
  if (!checkpoint->snapshot) return false;
  File *file = add_input(checkpoint, input, error);
  if (!file || !checkpoint_open_file(checkpoint, file, error)) return false;
  // A listing that was read while its files were being rewritten may mix two saves.
  for (size_t i = 0; i < checkpoint->files.count; i++)
    if (!file_unchanged(checkpoint->files.items[i], error)) return false;
  return true;
}

static Checkpoint *open_as(const Format *format, const Input *input, Error *error) {
  Checkpoint *checkpoint = checkpoint_new(input->snapshot, input->name, error);
  if (!checkpoint) return NULL;
  checkpoint->format = format;
  checkpoint->n_shards = 1;
  if (read_listing(checkpoint, input, error)) return checkpoint;
  checkpoint_release(checkpoint);
  return NULL;
}

static Match match_of(const Format *format, const Probe *probe) {
  return format->probe ? format->probe(probe) : MATCH_NO;
}

static const Format *certain_format(const Probe *probe) {
  for (size_t i = 0; format_at(i); i++)
    if (match_of(format_at(i), probe) == MATCH_CERTAIN) return format_at(i);
  return NULL;
}

// Whether the error is about the file's surroundings, so that no other format need be tried.
static bool ends_the_search(const Error *error) {
  return error_is_fatal(error) || error->fault == FAULT_UNREADABLE || error->fault == FAULT_CHANGED;
}

// The error is that of the first format that took the file for its own, if any did.
static Checkpoint *try_formats(const Input *input, const Probe *probe, Candidates candidates,
                               Error *error) {
  error_set(error, FAULT_NOT_CHECKPOINT, "it is not a checkpoint in any format that can be read");
  for (size_t i = 0; format_at(i) && !ends_the_search(error); i++) {
    const Format *format = format_at(i);
    Candidates kind = format->is_auxiliary ? TRY_AUXILIARY : TRY_PRIMARY;
    if (!(candidates & kind) || match_of(format, probe) != MATCH_POSSIBLE) continue;
    Error attempt;
    Checkpoint *checkpoint = open_as(format, input, &attempt);
    if (checkpoint) return checkpoint;
    bool is_first_taker =
        error->fault == FAULT_NOT_CHECKPOINT && attempt.fault != FAULT_NOT_CHECKPOINT;
    if (is_first_taker || ends_the_search(&attempt)) *error = attempt;
  }
  return NULL;
}

static Checkpoint *refuse_by_name(Error *error) {
  error_set(error, FAULT_UNSUPPORTED, "it is named like a model in a format that is not read");
  return NULL;
}

static Checkpoint *open_by_content(const Input *input, File *file, Error *error) {
  Probe probe;
  if (!probe_file(&probe, file, error)) return NULL;
  Text path = text_of(input->path);
  bool is_unread = input->path && format_is_unread(path);
  // An index would pass for one that is read, whatever its shards are.
  if (is_unread && format_of_index(path_base(path))) return refuse_by_name(error);
  const Format *certain = certain_format(&probe);
  if (certain) return open_as(certain, input, error);
  Checkpoint *checkpoint = try_formats(input, &probe, TRY_ALL, error);
  if (checkpoint || error->fault != FAULT_NOT_CHECKPOINT) return checkpoint;

  // No format takes it, so all that is left is to find the best explanation.
  if (!refuse_foreign(&probe, error)) return NULL;
  if (is_unread) return refuse_by_name(error);
  const Format *suggested = input->path ? format_suggested_by(path) : NULL;
  return suggested ? open_as(suggested, input, error) : NULL;
}

// A search gives a folder that no format claims only so that it is not passed over in silence.
static Checkpoint *refuse_folder(Snapshot *snapshot, const char *path, Error *error) {
  Strings names;
  Arena scratch = {0};
  bool is_sound = snapshot_list(snapshot, text_of(path), &names, error) &&
                  format_redirect(&(Finder){snapshot, &scratch}, &path, error);
  arena_free(&scratch);
  if (is_sound)
    error_set(error, FAULT_NOT_CHECKPOINT,
              "it is named like the saves beside it, but holds no checkpoint or several");
  return NULL;
}

Checkpoint *checkpoint_open(Snapshot *snapshot, const Location *location, Error *error) {
  Input input = {.snapshot = snapshot, .name = location->name, .path = location->path};
  Checkpoint *checkpoint;
  if (location->format == &unfinished_format) {
    error_set(error, FAULT_TRUNCATED, "its save never finished: it still has its temporary name");
    checkpoint = NULL;
  } else if (location->format) {
    checkpoint = open_as(location->format, &input, error);
  } else if (snapshot_status(snapshot, location->path).kind == PATH_FOLDER) {
    checkpoint = refuse_folder(snapshot, location->path, error);
  } else {
    File file;
    file_init(&file, snapshot, location->path);
    checkpoint = open_by_content(&input, &file, error);
    file_close(&file);
  }
  if (snapshot_vouch(snapshot, checkpoint != NULL, error)) return checkpoint;
  checkpoint_release(checkpoint);
  error_blame(error, location->name, (Text){0});
  return NULL;
}

Checkpoint *checkpoint_open_blob(Snapshot *snapshot, Text bytes, Error *error) {
  Input input = {.snapshot = snapshot, .blob = bytes};
  File file;
  file_init_memory(&file, snapshot->storage, NULL, bytes);
  Checkpoint *checkpoint = open_by_content(&input, &file, error);
  if (!checkpoint) error_blame(error, NULL, (Text){0});
  return checkpoint;
}

// If not, `error` says why.
static bool holds_checkpoint(const Input *input, File *file, Candidates candidates, Error *error) {
  Probe probe;
  if (!probe_file(&probe, file, error)) return false;
  if (certain_format(&probe) || is_foreign_model(&probe)) return true;
  Checkpoint *checkpoint = try_formats(input, &probe, candidates, error);
  // A format may know it for a model of a kind that isn't read.
  if (!checkpoint) return error->fault == FAULT_UNSUPPORTED;
  checkpoint_release(checkpoint);
  return true;
}

bool format_recognises(Snapshot *snapshot, const char *path, Candidates candidates,
                       bool *recognised, Error *error) {
  Input input = {.snapshot = snapshot, .name = path, .path = path};
  File file;
  file_init(&file, snapshot, path);
  *recognised = holds_checkpoint(&input, &file, candidates, error);
  file_close(&file);
  if (*recognised) return true;
  if (error_is_fatal(error)) return false;
  // A file that we may not open is no concern of ours, but one that we failed to read might be.
  // A server refuses a whole model's files at once, and that must not pass for having none.
  return error->fault != FAULT_UNREADABLE || (error_is_denial(error) && !is_url(text_of(path)));
}
