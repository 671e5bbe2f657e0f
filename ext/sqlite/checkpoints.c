// checkpoints(source): a row for each checkpoint, readable or not.
#include <time.h>

#include "read/content.h"
#include "sqlite/columns.h"

static bool enter(Scan *scan, Error *error) {
  scan->n_rows = 1;
  return !scan->checkpoint || checkpoint_is_whole(scan->checkpoint, error) ||
         (scan->failure = arena_copy(&scan->arena, error, sizeof *error, error));
}

// For a ref, the checkpoint that it points into.
static Checkpoint *stored_checkpoint(const Scan *scan) {
  Checkpoint *checkpoint = scan->checkpoint;
  return checkpoint && checkpoint->only ? checkpoint->borrowed.items[0] : checkpoint;
}

static bool read_format(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const Format *format = scan->checkpoint ? stored_checkpoint(scan)->format
                                          : scan->source.locations.items[scan->group].format;
  return !format || result_string(out, format->name);
}

// The last run of digits in a checkpoint's name, aside from its suffix and any -N-of-M; else -1.
static int64_t checkpoint_number(const char *name) {
  enum { LONGEST_SUFFIX = 11 };
  Text stem = path_base(text_of(name));
  const char *dot = strrchr(stem.data, '.');
  // "model.ckpt-1000" has no suffix, "model.h5" has one, and "loss=0.25" has none.
  bool is_suffix = dot && is_letter(dot[1]) && strlen(dot + 1) <= LONGEST_SUFFIX &&
                   !strpbrk(dot, "-_=") && !is_digit(dot[strlen(dot) - 2]);
  if (is_suffix && strncmp(dot, ".ckpt", 5) == 0) is_suffix = !dot[5];
  if (is_suffix) stem.size = (size_t)(dot - stem.data);
  Text rest = stem;
  if (text_drop_digits(&rest).size && text_drop(&rest, "-of-") && text_drop_digits(&rest).size)
    stem = rest;
  while (stem.size && !is_digit(stem.data[stem.size - 1])) stem.size--;
  Text digits = text_drop_digits(&stem);
  uint64_t number;
  return text_take_number(&digits, &number) ? (int64_t)number : -1;
}

static bool read_number(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const char *name =
      scan->checkpoint ? scan->checkpoint->name : scan->source.locations.items[scan->group].name;
  return !name || result_count(out, (uint64_t)checkpoint_number(name));
}

static bool read_tensors(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return scan->failure || result_count(out, scan->checkpoint->tensors.count);
}

static bool read_total_elements(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  uint64_t total = 0;
  for (size_t i = 0; !scan->failure && i < scan->checkpoint->tensors.count; i++)
    total = add_capped(total, scan->checkpoint->tensors.items[i]->elements);
  return scan->failure || total > INT64_MAX || result_count(out, total);
}

// Strings may have to be read to be measured, and if they are damaged the total is unknown.
static bool read_total_bytes(Scan *scan, sqlite3_context *out, Error *error) {
  uint64_t total = 0, size;
  for (size_t i = 0; !scan->failure && i < scan->checkpoint->tensors.count; i++) {
    if (!tensor_size(scan->checkpoint->tensors.items[i], &size, error))
      return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
    if (size != UNKNOWN_SIZE) total = add_capped(total, size);
  }
  return scan->failure || total > INT64_MAX || result_count(out, total);
}

static bool read_shards(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return !scan->checkpoint || result_count(out, stored_checkpoint(scan)->n_shards);
}

static void note_time(const File *file, time_t *latest, bool *is_known) {
  if (file->memory || file->stored.status.system_error) return;
  if (!*is_known || file->stored.status.modified_seconds > *latest)
    *latest = file->stored.status.modified_seconds;
  *is_known = true;
}

static bool read_modified(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const Checkpoint *checkpoint = stored_checkpoint(scan);
  const char *path = scan->source.locations.items[scan->group].path;
  time_t latest = 0;
  bool is_known = false;
  File file;
  for (size_t i = 0; checkpoint && i < checkpoint->files.count; i++)
    note_time(checkpoint->files.items[i], &latest, &is_known);
  if (!checkpoint && path) {
    file_init(&file, &scan->statement->snapshot, path);
    note_time(&file, &latest, &is_known);
  }
  struct tm parts;
  char text[32];
  return !is_known || !gmtime_r(&latest, &parts) ||
         !strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &parts) || result_string(out, text);
}

static bool read_error(Scan *scan, sqlite3_context *out, Error *error) {
  if (!scan->failure) return true;
  char *message = error_message(scan->failure);
  if (message) sqlite3_result_text(out, message, -1, sqlite3_free);
  return message || fail_memory(error);
}

static bool read_metadata(Scan *scan, sqlite3_context *out, Error *error) {
  if (scan->failure) return true;
  Checkpoint *checkpoint = stored_checkpoint(scan);
  Arena scratch = {0};
  Json *object = json_new(&scratch, json_object(), error);
  bool ok = object != NULL;
  if (ok && checkpoint->format->add_metadata)
    ok = checkpoint->format->add_metadata(checkpoint, object, error);
  Buffer text = {0};
  if (ok) json_write(&text, object);
  arena_free(&scratch);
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
    .arguments = {"source"},
    .n_required = 1,
    .columns = {columns},
    .surveys = true,
    .enter = enter,
};
