// tensor_write(path, tensors, options) and tensor_patch(path, base, tensors, options).
#include <stdlib.h>
#include <xxhash.h>

#include "sqlite/functions.h"
#include "write/export.h"
#include "write/patch.h"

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
            (export->base.data ? export_patch(export, error) : export_checkpoint(export, error));
  export->catalog = NULL;
  catalog_clear(&own);
  snapshot_free(&snapshot);
  return ok && connection_note_changes(connection, &export->changes, error);
}

static XXH128_hash_t hash_request(const Export *export) {
  uint64_t seed = XXH3_64bits(export->options.data, export->options.size);
  seed = XXH3_64bits_withSeed(export->base.data, export->base.size, seed);
  return XXH3_128bits_withSeed(export->tensors.data, export->tensors.size, seed);
}

static bool export_once(const Call *call, Export export, Error *error) {
  if (!call_has_no_nulls(call, error)) return false;
  WriteLog *log = log_of(call->out, error);
  Written *last = log ? last_write_to(log, export.path, error) : NULL;
  if (!last) return false;
  XXH128_hash_t request = hash_request(&export);
  if (last->name && XXH128_isEqual(last->request, request))
    return result_string(call->out, last->name);

  Arena arena = {0};
  export.arena = &arena;
  bool ok = run_export(call->connection, &export, error);
  if (ok) *last = (Written){request, path_with(&log->arena, text_of(export.name), "", error)};
  arena_free(&arena);
  return ok && last->name && result_string(call->out, last->name);
}

static bool write_checkpoint(const Call *call, Error *error) {
  const Text *given = call->arguments;
  Export export = {.path = given[0], .tensors = given[1], .options = given[2]};
  return export_once(call, export, error);
}

static bool patch_checkpoint(const Call *call, Error *error) {
  const Text *given = call->arguments;
  Export export = {.path = given[0], .base = given[1], .tensors = given[2], .options = given[3]};
  return export_once(call, export, error);
}

const Function writing_functions[] = {
    {"tensor_write", 2, 3, write_checkpoint, .has_effects = true},
    {"tensor_patch", 3, 4, patch_checkpoint, .has_effects = true},
    {0},
};
