// readfile(path), writefile(path, data), and the count behind the command's progress line.
#include "sqlite/shell.h"

#include <stdlib.h>

#include "io/file.h"
#include "io/plain_file.h"

static bool result_file(const Call *call, File *file, Error *error) {
  if (!file_holds(file, 0, 0, error)) return false;
  int limit = sqlite3_limit(call->connection->db, SQLITE_LIMIT_LENGTH, -1);
  if (file->size > (uint64_t)limit)
    return fail(error, FAULT_LIMIT, "%s: it is over SQLite's limit for a value", file->path);
  void *bytes = allocate(file->size + 1, error);
  if (!bytes) return false;
  if (!file_read(file, 0, file->size, bytes, error) || !file_unchanged(file, error)) {
    free(bytes);
    return false;
  }
  sqlite3_result_blob64(call->out, bytes, file->size, free);
  return true;
}

static bool read_whole_file(const Call *call, Error *error) {
  if (!call_has_no_nulls(call, error)) return false;
  Storage *storage = &call->connection->storage;
  Snapshot snapshot = snapshot_new(storage);
  const char *path = storage_take_path(storage, &snapshot.arena, call->arguments[0], error);
  bool ok = path && workers_configure(storage->workers, error);
  if (ok) {
    File file;
    file_init(&file, &snapshot, path);
    ok = result_file(call, &file, error);
    file_close(&file);
  }
  snapshot_free(&snapshot);
  return ok;
}

static bool write_whole_file(const Call *call, Error *error) {
  if (!call_has_no_nulls(call, error)) return false;
  if (is_url(call->arguments[0])) return misuse(error, "writefile writes only local files");
  Arena arena = {0};
  const char *path = path_clean(&arena, call->arguments[0], error);
  Text data = call->arguments[1];
  bool ok = path && plain_file_write(&call->connection->storage.permissions, path, data, error);
  arena_free(&arena);
  return ok && result_count(call->out, data.size);
}

static bool tensors_bytes_read(const Call *call, Error *error) {
  (void)error;
  return result_count(call->out, files_bytes_read());
}

const Function shell_functions[] = {
    {"readfile", 1, 1, read_whole_file, .has_effects = true},
    {"writefile", 2, 2, write_whole_file, .has_effects = true},
    {"tensors_bytes_read", 0, 0, .run = tensors_bytes_read},
    {0},
};
