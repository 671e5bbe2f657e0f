// checkpoints(source, recursive): a row for each checkpoint, readable or not.
#include <time.h>

#include "model/config.h"
#include "read/content.h"
#include "sqlite/columns.h"

static bool folder_meaning(const Scan *scan, FolderMeaning *meaning, Error *error) {
  Text recursive = scan->arguments[1].text;
  *meaning = FOLDER_MEANS_ALL;
  if (!recursive.data || text_is(recursive, "0")) return true;
  *meaning = FOLDER_MEANS_BENEATH;
  return text_is(recursive, "1") ||
         misuse(error, "the second argument of checkpoints, `recursive`, must be true or false");
}

static bool enter(Scan *scan, Error *error) {
  scan->n_rows = 1;
  if (scan->failure || contents_are_whole(&scan->contents, error)) return true;
  scan->failure = arena_copy(&scan->arena, error, sizeof *error, error);
  return scan->failure;
}

static bool read_format(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const Checkpoint *stored = scan->contents.stored;
  const Format *format = stored ? stored->format : scan_location(scan)->format;
  return result_string(out, format ? format->name : NULL);
}

static bool read_number(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const Checkpoint *stored = scan->contents.stored;
  Step step = {0};
  if (scan->source.steps)
    step = scan->source.steps[scan->group];
  else if (stored && stored->name)
    step = step_of_location(&(Location){.name = stored->name, .format = stored->format});
  return !step_is_known(step) || result_count(out, step.number);
}

static bool read_tensors(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  if (scan->failure) return true;
  return result_count(out, scan->contents.tensors.count);
}

static bool result_total(sqlite3_context *out, uint64_t total) {
  return result_count(out, total > INT64_MAX ? UNKNOWN_SIZE : total);
}

static bool read_total_elements(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  if (scan->failure) return true;
  TensorList tensors = scan->contents.tensors;
  uint64_t total = 0;
  for (size_t i = 0; i < tensors.count; i++) total = add_capped(total, tensors.items[i]->elements);
  return result_total(out, total);
}

// Strings may have to be read to be measured, and if they are damaged the total is unknown.
static bool read_total_bytes(Scan *scan, sqlite3_context *out, Error *error) {
  if (scan->failure) return true;
  TensorList tensors = scan->contents.tensors;
  uint64_t total = 0;
  for (size_t i = 0; i < tensors.count; i++) {
    uint64_t size;
    if (!tensor_size(tensors.items[i], &size, error)) {
      bool is_damage = !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
      return is_damage;
    }
    if (size != UNKNOWN_SIZE) total = add_capped(total, size);
  }
  return result_total(out, total);
}

static bool read_shards(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  if (!scan->contents.stored) return true;
  return result_count(out, scan->contents.stored->n_shards);
}

static void note_time(const File *file, time_t *latest, bool *is_known) {
  if (file->memory || file->stored.status.system_error) return;
  if (is_url(text_of(file->path)) && file->stored.status.modified_seconds == 0) return;
  if (!*is_known || file->stored.status.modified_seconds > *latest)
    *latest = file->stored.status.modified_seconds;
  *is_known = true;
}

// False if none of its files has a time.
static bool find_latest_time(Scan *scan, time_t *latest) {
  const Checkpoint *stored = scan->contents.stored;
  bool is_known = false;
  if (stored) {
    for (size_t i = 0; i < stored->files.count; i++)
      note_time(stored->files.items[i], latest, &is_known);
  } else if (scan_location(scan)->path) {
    File file;
    file_init(&file, &scan->statement->snapshot, scan_location(scan)->path);
    note_time(&file, latest, &is_known);
  }
  return is_known;
}

static bool read_modified(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  time_t latest = 0;
  struct tm parts;
  if (!find_latest_time(scan, &latest) || !gmtime_r(&latest, &parts)) return true;
  char text[32];
  if (strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &parts) == 0) return true;
  return result_string(out, text);
}

// Fails if a file is absent, or its size shows that it can't hold the tensor.
static bool check_is_present(void *context, Tensor *tensor, Error *error) {
  (void)context;
  const Flaw *flaw = tensor->flaw;
  if (flaw && (flaw->fault == FAULT_TRUNCATED || flaw->fault == FAULT_MISSING_SHARD)) {
    fail_with_flaw(error, flaw);
    return blame_tensor(tensor, error);
  }
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Extent *extent = tensor->pieces[i].extent;
    if (!file_holds(extent->file, extent->offset, extent_stored_size(extent), error))
      return blame_tensor(tensor, error);
  }
  return true;
}

static bool check_all_are_present(const Contents *contents, Error *error) {
  TensorList tensors = contents->tensors;
  for (size_t i = 0; i < tensors.count; i++)
    if (!tensor_each_stored(tensors.items[i], check_is_present, NULL, error)) return false;
  const Checkpoint *checkpoint = contents->checkpoint;
  for (size_t i = 0; checkpoint && i < checkpoint->attachments.count; i++) {
    const Extent *range = checkpoint->attachments.items[i].range;
    if (file_holds(range->file, range->offset, range->size, error)) continue;
    error_blame(error, checkpoint->name, (Text){0});
    return false;
  }
  return true;
}

static bool read_error(Scan *scan, sqlite3_context *out, Error *error) {
  if (scan->failure)
    *error = *scan->failure;
  else if (check_all_are_present(&scan->contents, error))
    return true;
  if (error_is_fatal(error)) return false;
  char *message = error_message(error);
  if (!message) return fail_memory(error);
  sqlite3_result_text(out, message, -1, sqlite3_free);
  return true;
}

// A `config` that the file itself holds comes before the one beside it.
static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Format *format = checkpoint->format;
  if (format->add_metadata && !format->add_metadata(checkpoint, object, error)) return false;
  if (json_get(object, "config")) return true;
  const Json *config;
  if (!checkpoint_config(checkpoint, &config, error)) return false;
  return !config || json_put(object, "config", *config, error);
}

static bool read_metadata(Scan *scan, sqlite3_context *out, Error *error) {
  if (scan->failure) return true;
  Checkpoint *checkpoint = scan->contents.stored;
  Arena scratch = {0};
  Json *object = json_new(&scratch, json_object(), error);
  bool ok = object && add_metadata(checkpoint, object, error);
  Buffer text = {0};
  if (ok) json_write(&text, object);
  arena_free(&scratch);
  // The row's `error` says that a file is absent or short.
  bool is_cut = !ok && (error->fault == FAULT_MISSING_SHARD || error->fault == FAULT_TRUNCATED);
  if (is_cut && !check_all_are_present(&scan->contents, &(Error){0})) return true;
  ok = ok && result_buffer(out, &text, error);
  if (!ok) error_blame(error, checkpoint->name, (Text){0});
  return ok;
}

static const Column columns[] = {
    FILE_COLUMN,
    {"format", "TEXT", .read = read_format},
    {"number", "INTEGER", .read = read_number},
    {"tensors", "INTEGER", .read = read_tensors},
    {"elements", "INTEGER", .read = read_total_elements},
    {"bytes", "INTEGER", .read = read_total_bytes},
    {"shards", "INTEGER", .read = read_shards},
    {"modified", "TEXT", .read = read_modified},
    {"error", "TEXT", .read = read_error},
    {"metadata", "TEXT", read_metadata, .is_hidden = true},
    {0},
};

const Table checkpoints_table = {
    .name = "checkpoints",
    .arguments = {"source", "recursive"},
    .n_required = 1,
    .columns = {columns},
    .reports_unreadable = true,
    .folder_meaning = folder_meaning,
    .enter = enter,
};
