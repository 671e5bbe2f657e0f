#include "write/folder_contents.h"

#include "format/registry.h"
#include "source/search.h"
#include "write/old_weights.h"
#include "write/replaced.h"

typedef struct {
  PatchJob *patch;
  Finder finder;
  const char *root;
  const Strings *databases;
  Strings *folders;
  const Home *home;
  OldWeights old_weights;
  size_t n_seen, n_taken;
} Walk;

const char *path_from(const char *root, const char *path) {
  if (strcmp(root, ".") == 0) return path;
  return path + strlen(root) + (text_ends(text_of(root), "/") ? 0 : 1);
}

static bool is_listed(const char *const *names, const char *name) {
  return names && text_is_any(text_of(name), names);
}

static bool add_file(Walk *walk, const char *path, bool is_kept, Error *error) {
  bool is_on_top = !strchr(path_from(walk->root, path), '/');
  bool is_old = false;
  if (!is_kept && !holds_old_weights(&walk->old_weights, path, is_on_top, &is_old, error))
    return false;
  if (is_old) return true;
  File *source = checkpoint_add_file(walk->patch->holder, path, error);
  if (!source || !file_holds(source, 0, 0, error)) return false;
  const char *resolved = home_resolve(walk->home, path, error);
  if (!resolved) return false;
  // Closing a database's file would release the locks that SQLite holds on it.
  if (belongs_to_database(resolved, walk->databases)) return true;
  walk->n_taken++;
  return patch_add_file(walk->patch, source, error);
}

static bool add_entries(Walk *walk, const char *folder, unsigned depth, bool is_kept, Error *error);

// One that held only what is left out is left out too.
static bool add_subfolder(Walk *walk, const char *path, unsigned depth, bool is_kept,
                          Error *error) {
  if (!home_resolve(walk->home, path, error)) return false;
  if (depth > MAX_COPIED_DEPTH)
    return fail(error, FAULT_LIMIT, "%s: its folders are nested deeper than the limit of %d",
                walk->root, MAX_COPIED_DEPTH);
  size_t n_folders = walk->folders->count, n_seen = walk->n_seen, n_taken = walk->n_taken;
  if (!APPEND(walk->finder.arena, *walk->folders, path_from(walk->root, path), error)) return false;
  if (!add_entries(walk, path, depth, is_kept, error)) return false;
  if (walk->n_seen > n_seen && walk->n_taken == n_taken)
    walk->folders->count = n_folders;
  else
    walk->n_taken++;
  return true;
}

static bool add_entry(Walk *walk, const char *path, unsigned depth, bool is_kept, Error *error) {
  Snapshot *snapshot = walk->finder.snapshot;
  const Patcher *patcher = walk->patch->base->format->patcher;
  if (is_listed(patcher->stale, path_from(walk->root, path))) return true;
  is_kept |= is_listed(patcher->kept, path_from(walk->root, path));
  if (patch_find_file(walk->patch, path)) {
    walk->n_taken++;
    return true;
  }
  if (!is_kept && is_unfinished(snapshot, path)) return true;
  if (snapshot_status(snapshot, path).kind != PATH_FOLDER)
    return add_file(walk, path, is_kept, error);
  // Such as .git and .cache, which describe the old weights, and may hold them.
  if (!is_kept && text_starts(path_base(text_of(path)), ".")) return true;
  return add_subfolder(walk, path, depth + 1, is_kept, error);
}

static bool add_entries(Walk *walk, const char *folder, unsigned depth, bool is_kept,
                        Error *error) {
  Strings names;
  if (!snapshot_list(walk->finder.snapshot, text_of(folder), &names, error)) return false;
  walk->n_seen += names.count;
  if (walk->n_seen > MAX_COPIED_FILES)
    return fail(error, FAULT_LIMIT, "%s: it holds more files than the limit of %d", walk->root,
                MAX_COPIED_FILES);
  for (size_t i = 0; i < names.count; i++) {
    if (!workers_proceed(walk->patch->holder->workers, error)) return false;
    const char *path =
        path_join(walk->finder.arena, text_of(folder), text_of(names.items[i]), error);
    if (!path || !add_entry(walk, path, depth, is_kept, error)) return false;
  }
  return true;
}

bool add_folder_contents(PatchJob *patch, const char *root, const Home *home,
                         const Strings *databases, Strings *folders, Error *error) {
  Walk walk = {.patch = patch,
               .finder = {patch->holder->snapshot, &patch->holder->arena},
               .root = root,
               .home = home,
               .databases = databases,
               .folders = folders};
  return old_weights_init(&walk.old_weights, patch, error) &&
         add_entries(&walk, root, 0, false, error);
}
