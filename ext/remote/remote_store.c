#include "remote/remote_store.h"

#include <errno.h>
#include <stdlib.h>
#include <xxhash.h>

#include "remote/segment_plan.h"

FileStatus remote_status(PathKind kind, const char *path, uint64_t size) {
  XXH128_hash_t hash = XXH3_128bits(path, strlen(path));
  return (FileStatus){.kind = kind,
                      .system_error = kind == PATH_ABSENT ? ENOENT : 0,
                      .size = size,
                      .identity = {hash.high64, hash.low64}};
}

FileStatus remote_failure(Visit *visit, const Error *error) {
  static const Error no_memory = {FAULT_MEMORY, ENOMEM, .message = "out of memory"};
  Error ignored;
  const Error *copy = arena_copy(visit->arena, error, sizeof *error, &ignored);
  if (!copy) error = &no_memory;
  return (FileStatus){.kind = error->system_error == ENOENT ? PATH_ABSENT : PATH_DENIED,
                      .system_error = error->system_error ? error->system_error : EIO,
                      .failure = copy ? copy : error};
}

static bool fail_in_file(Error *error, const char *path) {
  if (error_is_fatal(error)) return false;
  return fail_within(error, "%s", path);
}

static size_t bucket_of(const char *path) { return XXH3_64bits(path, strlen(path)) % FILE_BUCKETS; }

static RemoteFile *add_file(RemoteStore *remote, const StoredFile *stored, Error *error) {
  Arena arena = {0};
  RemoteFile *file = NEW(&arena, RemoteFile, 1, error);
  const char *path = file ? arena_printf(&arena, error, "%s", stored->path) : NULL;
  if (!path || !remote->locate(remote, stored, &arena, &file->source, error)) {
    arena_free(&arena);
    return NULL;
  }
  file->arena = arena;
  file->path = path;
  file->status = stored->status;
  if (file->source.has_etag_as_version)
    memcpy(file->validator, file->status.version, VERSION_BYTES);
  LIST_INSERT_HEAD(&remote->segments->files[bucket_of(path)], file, in_bucket);
  return file;
}

static void remove_file(Segments *segments, RemoteFile *file) {
  segments_drop(segments, file);
  LIST_REMOVE(file, in_bucket);
  free(file->shortcut.url);
  free(file->failure);
  Arena arena = file->arena;
  arena_free(&arena);
}

// A format may open and close a file several times, so what was fetched outlasts a handle.
static RemoteFile *hold_file(RemoteStore *remote, StoredFile *stored, Error *error) {
  if (stored->handle) return stored->handle;
  RemoteFile *file;
  LIST_FOREACH(file, &remote->segments->files[bucket_of(stored->path)], in_bucket) {
    bool is_usable = !file->opener && !file->failure;
    if (is_usable && status_equal(&file->status, &stored->status) &&
        !strcmp(file->path, stored->path))
      break;
  }
  if (!file) file = add_file(remote, stored, error);
  if (file) file->holders++;
  stored->handle = file;
  return file;
}

static void close_file(Store *store, StoredFile *stored) {
  RemoteFile *file = stored->handle;
  if (!file) return;
  stored->handle = NULL;
  if (--file->holders == 0 && (file->is_left || file->failure))
    remove_file(((RemoteStore *)store)->segments, file);
}

static bool read_file(Segments *segments, RemoteFile *file, const ReadRange *ranges, size_t count,
                      Error *error) {
  if (file->failure) {
    *error = *file->failure;
    return false;
  }
  file->is_left = false;
  if (segments_read(segments, file, ranges, count, error)) return true;
  if (file->failure || error_is_fatal(error)) return false;
  file->failure = allocate(sizeof *error, error);
  if (file->failure) *file->failure = *error;
  return false;
}

static bool read_ranges(Store *store, StoredFile *stored, const ReadRange *ranges, size_t count,
                        Error *error) {
  RemoteStore *remote = (RemoteStore *)store;
  client_lock(remote->client);
  RemoteFile *file = client_open(remote->client, error) ? hold_file(remote, stored, error) : NULL;
  bool ok = file && read_file(remote->segments, file, ranges, count, error);
  client_unlock(remote->client);
  return ok || fail_in_file(error, stored->path);
}

// Whatever fails here fails again when the range is read.
static void expect(Store *store, StoredFile *stored, uint64_t offset, uint64_t size) {
  RemoteStore *remote = (RemoteStore *)store;
  Error ignored;
  client_lock(remote->client);
  RemoteFile *file = hold_file(remote, stored, &ignored);
  if (file) plan_foretold(remote->segments, file, offset, size, &ignored);
  client_unlock(remote->client);
}

static void expect_heads(Store *store, Visit *visit, const Strings *paths, uint64_t size) {
  for (size_t i = 0; i < paths->count; i++) {
    StoredFile stored = {paths->items[i], .status = store->status(store, visit, paths->items[i])};
    if (stored.status.kind == PATH_FILE)
      expect(store, &stored, 0, min_u64(size, stored.status.size));
    close_file(store, &stored);
  }
}

static void leave(Store *store, Visit *visit) {
  (void)visit;
  Segments *segments = ((RemoteStore *)store)->segments;
  segments->client->has_given_up = false;
  for (size_t i = 0; i < FILE_BUCKETS; i++) {
    for (RemoteFile *next = LIST_FIRST(&segments->files[i]); next;) {
      RemoteFile *file = next;
      next = LIST_NEXT(file, in_bucket);
      file->is_left = true;
      if (file->holders == 0) remove_file(segments, file);
    }
  }
}

void remote_destroy_files(RemoteStore *remote) { leave(&remote->store, NULL); }

void remote_store_init(RemoteStore *remote, const char *scheme, Segments *segments,
                       Locator *locate) {
  *remote = (RemoteStore){.store = {.scheme = scheme,
                                    .block_bytes = REMOTE_BLOCK_BYTES,
                                    .keeps_blocks = true,
                                    .expect_heads = expect_heads,
                                    .leave = leave,
                                    .read = read_ranges,
                                    .expect = expect,
                                    .close = close_file},
                          .client = segments->client,
                          .segments = segments,
                          .locate = locate};
}

static RemoteFile *plan_probe(RemoteStore *remote, const Visit *visit, const char *path,
                              uint64_t size, Error *error) {
  RemoteFile *file;
  LIST_FOREACH(file, &remote->segments->files[bucket_of(path)], in_bucket)
  if (file->opener == visit && !strcmp(file->path, path)) return file;
  file =
      add_file(remote, &(StoredFile){path, .status = remote_status(PATH_ABSENT, path, 0)}, error);
  if (!file) return NULL;
  file->opener = visit;
  // More than one segment can't be planned before the size is known.
  if (plan_foretold(remote->segments, file, 0, min_u64(size, SMALLEST_SPLIT), error)) return file;
  remove_file(remote->segments, file);
  return NULL;
}

void remote_expect_probes(Store *store, Visit *visit, const Strings *paths, uint64_t size) {
  Error ignored;
  for (size_t i = 0; i < paths->count; i++)
    plan_probe((RemoteStore *)store, visit, paths->items[i], max_u64(size, 1), &ignored);
}

FileStatus remote_probe(RemoteStore *remote, Visit *visit, const char *path, uint64_t size) {
  Error error;
  client_lock(remote->client);
  RemoteFile *file = NULL;
  if (client_open(remote->client, &error)) file = plan_probe(remote, visit, path, size, &error);
  bool ok = file && segments_await_size(file, &error);
  client_unlock(remote->client);
  if (!ok) {
    if (file) remove_file(remote->segments, file);
    fail_in_file(&error, path);
    return remote_failure(visit, &error);
  }
  file->opener = NULL;
  file->status.system_error = 0;
  memcpy(file->status.version, file->validator, VERSION_BYTES);
  // Nothing would show that it has changed, so it never counts as settled.
  if (!file->validator[0]) file->status.changed_seconds = INT64_MAX;
  return file->status;
}
