#include "io/snapshot.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

typedef struct SeenPath {
  Text path;
  FileStatus status;
  bool is_listed;
  Strings names;
} SeenPath;

void snapshot_free(Snapshot *snapshot) {
  for (size_t i = 0; i < MAX_STORES; i++) {
    if (!snapshot->visits[i].arena) continue;
    Store *store = snapshot->storage->stores[i];
    if (store->leave) store->leave(store, &snapshot->visits[i]);
  }
  arena_free(&snapshot->arena);
  *snapshot = snapshot_new(snapshot->storage);
}

static Snapshot *statements_own(Snapshot *snapshot) {
  return snapshot->behind ? statements_own(snapshot->behind) : snapshot;
}

// NULL for the local store, which keeps no notes.
static Visit *visit_to(Snapshot *snapshot, const Store *store) {
  snapshot = statements_own(snapshot);
  for (size_t i = 0; i < snapshot->storage->n_stores; i++) {
    if (snapshot->storage->stores[i] != store) continue;
    snapshot->visits[i].arena = &snapshot->arena;
    return &snapshot->visits[i];
  }
  return NULL;
}

static bool is_ruled_out(const Snapshot *snapshot, const char *path) {
  return is_url(text_of(path)) && !permissions_allow_url(&snapshot->storage->permissions, path);
}

static FileStatus ask_store(Snapshot *snapshot, const char *path) {
  snapshot = statements_own(snapshot);
  if (is_ruled_out(snapshot, path))
    return (FileStatus){.kind = PATH_DENIED, .system_error = ERRNO_RESTRICTED};
  // The statement is lost, and each further request might take as long to fail.
  if (snapshot->failure && is_url(text_of(path)))
    return (FileStatus){.kind = PATH_DENIED, .system_error = EIO, .failure = snapshot->failure};
  Store *store = storage_store_for(snapshot->storage, path);
  FileStatus status = store->status(store, visit_to(snapshot, store), path);
  // Some servers refuse whatever they don't have, so a refusal counts only where it is relied on.
  if (status.kind == PATH_DENIED && status.failure && !error_is_denial(status.failure))
    snapshot->failure = status.failure;
  return status;
}

bool snapshot_vouch(Snapshot *snapshot, bool ok, Error *error) {
  const Error *failure = statements_own(snapshot)->failure;
  if (failure && (ok || !error_is_fatal(error))) *error = *failure;
  return ok && !failure;
}

static Arena *arena_of(Snapshot *snapshot) {
  return snapshot->behind ? snapshot->lent_arena : &snapshot->arena;
}

static FileStatus first_look(Snapshot *snapshot, const char *path) {
  return snapshot->behind ? snapshot_status(snapshot->behind, path) : ask_store(snapshot, path);
}

static SeenPath *look_at(Snapshot *snapshot, Text path, Error *error);

// A file may be reached as "m", "./run/../m" or "/home/m", and all must give the same version. So
// it is also known by its name and its folder's identity.
static bool agree_with_other_spellings(Snapshot *snapshot, SeenPath *seen, size_t place,
                                       Error *error) {
  if (snapshot->behind || seen->status.kind != PATH_FILE || is_url(seen->path)) return true;
  const SeenPath *folder = look_at(snapshot, path_folder(seen->path), error);
  if (!folder) return false;
  if (folder->status.kind != PATH_FOLDER) return true;
  Text name = path_base(seen->path);
  size_t size = sizeof(FileIdentity) + name.size;
  char *key = NEW(&snapshot->arena, char, size, error);
  if (!key) return false;
  memcpy(key, &folder->status.identity, sizeof(FileIdentity));
  memcpy(key + sizeof(FileIdentity), name.data, name.size);
  const NameEntry *first = name_index_find(&snapshot->files, (Text){key, size});
  if (!first)
    return name_index_add(&snapshot->files, &snapshot->arena, (Text){key, size}, place, error);
  seen->status = snapshot->seen.items[first->value]->status;
  return true;
}

static SeenPath *look_at(Snapshot *snapshot, Text path, Error *error) {
  const NameEntry *entry = name_index_find(&snapshot->paths, path);
  if (entry) return snapshot->seen.items[entry->value];
  Arena *arena = arena_of(snapshot);
  SeenPath *seen = NEW(arena, SeenPath, 1, error);
  if (!seen || !arena_text(arena, path, &seen->path, error)) return NULL;
  seen->status = first_look(snapshot, seen->path.data);
  size_t place = snapshot->seen.count;
  if (!APPEND(arena, snapshot->seen, seen, error)) return NULL;
  if (!name_index_add(&snapshot->paths, arena, seen->path, place, error)) return NULL;
  return agree_with_other_spellings(snapshot, seen, place, error) ? seen : NULL;
}

FileStatus snapshot_status(Snapshot *snapshot, const char *path) {
  Error ignored;
  const SeenPath *seen = look_at(snapshot, text_of(path), &ignored);
  if (seen) return seen->status;
  // With no memory to keep the answer in, it is still the right one.
  snapshot->has_gaps = true;
  return first_look(snapshot, path);
}

// The place of the first name that doesn't sort before `prefix`.
static size_t lower_bound(const Strings *names, Text prefix) {
  size_t first = 0;
  for (size_t end = names->count; first < end;) {
    size_t middle = (first + end) / 2;
    if (text_compare(text_of(names->items[middle]), prefix) < 0)
      first = middle + 1;
    else
      end = middle;
  }
  return first;
}

// Whether its folder has been listed, and had no such name.
static bool is_unlisted(const Snapshot *snapshot, Text path) {
  static const char *const never_listed[] = {"", ".", "..", NULL};
  Text name = path_base(path);
  const NameEntry *entry = name_index_find(&snapshot->paths, path_folder(path));
  const SeenPath *folder = entry ? snapshot->seen.items[entry->value] : NULL;
  if (!folder || !folder->is_listed || text_is_any(name, never_listed)) return false;
  size_t place = lower_bound(&folder->names, name);
  return place == folder->names.count || !text_is(name, folder->names.items[place]);
}

PathKind snapshot_kind(Snapshot *snapshot, Text stem, const char *suffix) {
  char path[PATH_MAX];
  size_t suffix_size = strlen(suffix) + 1;
  if (stem.size + suffix_size > sizeof path) return PATH_ABSENT;
  // "s3://runs" and ".index" would spell another bucket, which may be anyone's.
  bool is_root = is_url_root(stem);
  if (is_root && suffix[0] && suffix[0] != '/') return PATH_ABSENT;
  memcpy(path, stem.data, stem.size);
  memcpy(path + stem.size, suffix, suffix_size);
  bool is_seen = name_index_find(&snapshot->paths, text_of(path));
  if (!is_seen && is_unlisted(snapshot, text_of(path))) return PATH_ABSENT;
  return snapshot_status(snapshot, path).kind;
}

const Error *snapshot_refusal(Snapshot *snapshot, const char *path) {
  const Error *failure = is_url(text_of(path)) ? snapshot_status(snapshot, path).failure : NULL;
  return failure && error_is_denial(failure) ? failure : NULL;
}

bool snapshot_is_current(Snapshot *snapshot, const char *path) {
  FileStatus first = snapshot_status(snapshot, path);
  FileStatus now = ask_store(snapshot, path);
  return status_equal(&first, &now);
}

void snapshot_expect_heads(Snapshot *snapshot, const Strings *paths, uint64_t size) {
  if (paths->count == 0) return;
  snapshot = statements_own(snapshot);
  Store *store = storage_store_for(snapshot->storage, paths->items[0]);
  if (!store->expect_heads || snapshot->failure) return;
  Strings wanted = {0};
  Error ignored;
  for (size_t i = 0; i < paths->count; i++) {
    Text path = text_of(paths->items[i]);
    // Where nothing is listed, a file's head comes with its status.
    bool has_head = !snapshot_can_list(path) && name_index_find(&snapshot->paths, path);
    if (has_head || is_ruled_out(snapshot, path.data)) continue;
    if (!APPEND(&snapshot->arena, wanted, path.data, &ignored)) return;
  }
  store->expect_heads(store, visit_to(snapshot, store), &wanted, size);
}

const char *snapshot_resolve(Snapshot *snapshot, const char *path, Error *error) {
  snapshot->has_gaps = true;
  Store *store = storage_store_for(snapshot->storage, path);
  if (!store->resolve) return path_with(arena_of(snapshot), text_of(path), "", error);
  return store->resolve(store, path, arena_of(snapshot), error);
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// A search passes over a local folder that it may not list, but never over a remote one.
static bool fail_listing(Snapshot *snapshot, const SeenPath *folder, Error *error) {
  static const Error no_memory = {FAULT_MEMORY, .message = "out of memory"};
  bool may_be_folder = folder->status.kind == PATH_FOLDER || folder->status.kind == PATH_DENIED;
  if (!is_url(folder->path) || !may_be_folder || snapshot->failure) return false;
  Error ignored;
  const Error *copy = arena_copy(&snapshot->arena, error, sizeof *error, &ignored);
  snapshot->failure = copy ? copy : &no_memory;
  return false;
}

static bool list_in_store(Snapshot *snapshot, SeenPath *folder, Error *error) {
  const char *path = folder->path.data;
  if (is_ruled_out(snapshot, path))
    return fail_errno(error, ERRNO_RESTRICTED, "list this folder", path);
  if (is_url(folder->path) && !snapshot_vouch(snapshot, true, error)) return false;
  Store *store = storage_store_for(snapshot->storage, path);
  Strings names = {0};
  if (!store->list(store, visit_to(snapshot, store), path, &snapshot->arena, &names, error))
    return fail_listing(snapshot, folder, error);
  if (names.count) qsort(names.items, names.count, sizeof *names.items, compare_names);
  folder->names = names;
  folder->is_listed = true;
  return true;
}

bool snapshot_list(Snapshot *snapshot, Text folder, Strings *names, Error *error) {
  *names = (Strings){0};
  if (!snapshot_can_list(folder))
    return fail(error, FAULT_UNREADABLE,
                "%s: this needs its folder listed, which a web server can't do",
                shown(folder).text);
  SeenPath *seen = look_at(snapshot, folder, error);
  if (!seen) return false;
  if (snapshot->behind) {
    // A folder's own times, or its commit, will show a witness whether the names are the same.
    if (is_url(folder) && !seen->status.commit[0]) snapshot->has_gaps = true;
    return snapshot_list(snapshot->behind, folder, names, error);
  }
  if (!seen->is_listed && !list_in_store(snapshot, seen, error)) return false;
  *names = seen->names;
  return true;
}

bool snapshot_list_prefixed(Snapshot *snapshot, Text folder, Text prefix, Strings *names,
                            Error *error) {
  *names = (Strings){0};
  if (!snapshot_can_list(folder) || snapshot_kind(snapshot, folder, "") != PATH_FOLDER) return true;
  Strings all;
  if (!snapshot_list(snapshot, folder, &all, error)) return false;
  size_t first = lower_bound(&all, prefix), end = first;
  while (end < all.count && !strncmp(all.items[end], prefix.data, prefix.size)) end++;
  if (end > first) *names = (Strings){.items = all.items + first, .count = end - first};
  return true;
}

bool snapshot_list_shards(Snapshot *snapshot, Text stem, Arena *arena, Strings *paths,
                          Error *error) {
  Text base = path_base(stem);
  const char *start = path_with(arena, base, "-", error);
  Strings names;
  if (!start || !snapshot_list_prefixed(snapshot, path_folder(stem), text_of(start), &names, error))
    return false;
  for (size_t i = 0; i < names.count; i++) {
    Text name = text_of(names.items[i]);
    uint64_t count;
    if (!path_drop_shard(&name, &count) || name.size != base.size) continue;
    const char *path = path_with(arena, stem, names.items[i] + base.size, error);
    if (!path || !APPEND(arena, *paths, path, error)) return false;
  }
  return true;
}

void snapshot_look_again(Snapshot *snapshot, Text folder) {
  for (size_t i = 0; i < snapshot->seen.count; i++) {
    SeenPath *seen = snapshot->seen.items[i];
    if (text_equal(seen->path, folder)) seen->is_listed = false;
    if (seen->status.kind == PATH_ABSENT && text_equal(path_folder(seen->path), folder))
      seen->status = ask_store(snapshot, seen->path.data);
  }
}

// A path may be spelt in many ways, so identities decide what the change has touched.
void snapshot_admit(Snapshot *snapshot, const FileChange *change) {
  for (size_t i = 0; i < snapshot->seen.count; i++) {
    SeenPath *seen = snapshot->seen.items[i];
    if (identity_equal(seen->status.identity, change->folder)) seen->is_listed = false;
    if (!change->is_new) {
      if (identity_equal(seen->status.identity, change->identity))
        seen->status = ask_store(snapshot, seen->path.data);
    } else if (text_is(path_base(seen->path), change->name)) {
      FileStatus now = ask_store(snapshot, seen->path.data);
      if (identity_equal(now.identity, change->identity)) seen->status = now;
    }
  }
}

Snapshot *witness_new(Snapshot *behind, Arena *arena, Error *error) {
  Snapshot witness = {.storage = behind->storage, .behind = behind, .lent_arena = arena};
  return arena_copy(arena, &witness, sizeof witness, error);
}

bool witness_is_settled(const Snapshot *witness, int64_t seconds) {
  assert(witness->behind);
  for (size_t i = 0; i < witness->seen.count; i++) {
    const FileStatus *status = &witness->seen.items[i]->status;
    if (status->failure) return false; // it goes with the statement
    if (status->modified_seconds >= seconds || status->changed_seconds >= seconds) return false;
  }
  return !witness->has_gaps;
}

static bool is_untouched(const FileStatus *then, const FileStatus *now) {
  return status_equal(then, now) && then->system_error == now->system_error &&
         then->changed_seconds == now->changed_seconds && then->changed_ns == now->changed_ns;
}

bool witness_move(Snapshot *witness, Snapshot *behind) {
  assert(witness->behind && witness->storage == behind->storage);
  for (size_t i = 0; i < witness->seen.count; i++) {
    const SeenPath *seen = witness->seen.items[i];
    FileStatus now = snapshot_status(behind, seen->path.data);
    if (!is_untouched(&seen->status, &now)) return false;
  }
  witness->behind = behind;
  return true;
}
