// tensor_write(path, tensors, options).
#include <stdlib.h>
#include <xxhash.h>

#include "sqlite/functions.h"
#include "write/export.h"

// The last write to a path.
typedef struct {
  XXH128_hash_t request;
  const char *name;
} Written;

// What one run of a statement has written. SQLite may evaluate a call several times for one row,
// as when a subquery's column is both tested and returned.
typedef struct {
  Arena arena;
  NameIndex paths;
  LIST(Written) writes;
} WriteLog;

static void free_log(void *log) {
  arena_free(&((WriteLog *)log)->arena);
  free(log);
}

// Under a negative number, SQLite keeps such data for the whole run, as its JSON functions do.
static WriteLog *log_of(sqlite3_context *out, Error *error) {
  enum { LOG_SLOT = -0x74656e73 };
  if (!sqlite3_get_auxdata(out, LOG_SLOT)) {
    WriteLog *log = calloc(1, sizeof *log);
    if (log) sqlite3_set_auxdata(out, LOG_SLOT, log, free_log);
  }
  WriteLog *log = sqlite3_get_auxdata(out, LOG_SLOT);
  if (!log) fail_memory(error);
  return log;
}

static Written *last_write_to(WriteLog *log, Text path, Error *error) {
  const NameEntry *entry = name_index_find(&log->paths, path);
  if (entry) return &log->writes.items[entry->value];
  size_t place = log->writes.count;
  bool ok = arena_text(&log->arena, path, &path, error) &&
            APPEND(&log->arena, log->writes, (Written){0}, error) &&
            name_index_add(&log->paths, &log->arena, path, place, error);
  return ok ? &log->writes.items[place] : NULL;
}

static bool list_databases(sqlite3 *db, Arena *arena, Strings *paths, Error *error) {
  for (int i = 0; sqlite3_db_name(db, i); i++) {
    const char *path = sqlite3_db_filename(db, sqlite3_db_name(db, i));
    if (path && *path && !APPEND(arena, *paths, path, error)) return false;
  }
  return true;
}

// The refs lead to checkpoints that the statement has just listed, so it uses those if it can.
static bool run_export(Connection *connection, Export *export, Error *error) {
  Statement *caller = connection_caller(connection);
  Snapshot snapshot = snapshot_new(&connection->storage);
  Catalog own;
  catalog_init(&own, &snapshot);
  export->catalog = caller ? &caller->catalog : &own;
  bool ok = workers_configure(&connection->workers, error) &&
            list_databases(connection->db, export->arena, &export->databases, error) &&
            export_checkpoint(export, error);
  export->catalog = NULL;
  catalog_clear(&own);
  snapshot_free(&snapshot);
  return ok && connection_note_changes(connection, &export->changes, error);
}

static bool write_checkpoint(const Call *call, Error *error) {
  if (!call_has_no_nulls(call, error)) return false;
  Text path = call->arguments[0], tensors = call->arguments[1], options = call->arguments[2];
  WriteLog *log = log_of(call->out, error);
  Written *last = log ? last_write_to(log, path, error) : NULL;
  if (!last) return false;
  XXH128_hash_t request =
      XXH3_128bits_withSeed(tensors.data, tensors.size, XXH3_64bits(options.data, options.size));
  if (last->name && XXH128_isEqual(last->request, request))
    return result_string(call->out, last->name);

  Arena arena = {0};
  Export export = {.path = path, .tensors = tensors, .options = options, .arena = &arena};
  bool ok = run_export(call->connection, &export, error);
  if (ok) *last = (Written){request, path_with(&log->arena, text_of(export.name), "", error)};
  arena_free(&arena);
  return ok && last->name && result_string(call->out, last->name);
}

const Function writing_functions[] = {
    {"tensor_write", 2, 3, write_checkpoint, .has_effects = true},
    {0},
};
