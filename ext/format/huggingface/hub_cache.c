// A repository in the Hub's cache:
//
//   models--ORG--NAME/refs/main                 the commit, as text
//                     snapshots/COMMIT/FILE     a link to a blob
//                     blobs/HASH
#include "model/format.h"

static bool has_folder(Snapshot *snapshot, Text root, const char *ending) {
  return snapshot_kind(snapshot, root, ending) == PATH_FOLDER;
}

static bool is_repository(Snapshot *snapshot, Text folder) {
  if (!has_folder(snapshot, folder, "/snapshots")) return false;
  if (text_starts(path_base(folder), "models--")) return true;
  return has_folder(snapshot, folder, "/blobs") || has_folder(snapshot, folder, "/refs");
}

static bool read_commit(Finder *finder, const char *path, Text *commit, Error *error) {
  enum { LONGEST_NAME = 256 };
  Text head;
  if (!file_read_head(finder->snapshot, path, LONGEST_NAME, finder->arena, &head, error))
    return false;
  if (!arena_text(finder->arena, text_trim(head), commit, error)) return false;
  bool is_name = path_stays_inside(*commit) && path_base(*commit).size == commit->size;
  return is_name || malformed(error, "%s: it does not hold the name of a snapshot", path);
}

static bool find_only_commit(Finder *finder, const char *snapshots, Text *commit, Error *error) {
  Strings names;
  if (!snapshot_list(finder->snapshot, text_of(snapshots), &names, error)) return false;
  size_t count = 0;
  for (size_t i = 0; i < names.count; i++) {
    if (names.items[i][0] == '.') continue;
    *commit = text_of(names.items[i]);
    count++;
  }
  return count == 1 ||
         misuse(error,
                "%s: it holds %zu snapshots, and there is no refs/main to say which is meant",
                snapshots, count);
}

static bool redirect(Finder *finder, Text folder, const char **target, Error *error) {
  if (!is_repository(finder->snapshot, folder)) return true;
  const char *snapshots = path_join(finder->arena, folder, TEXT("snapshots"), error);
  const char *ref = path_join(finder->arena, folder, TEXT("refs/main"), error);
  if (!snapshots || !ref) return false;
  Text commit = {0};
  bool has_ref = snapshot_status(finder->snapshot, ref).kind != PATH_ABSENT;
  if (has_ref && !read_commit(finder, ref, &commit, error)) return false;
  if (!has_ref && !find_only_commit(finder, snapshots, &commit, error)) return false;
  *target = path_join(finder->arena, text_of(snapshots), commit, error);
  if (!*target) return false;
  return snapshot_status(finder->snapshot, *target).kind == PATH_FOLDER ||
         fail(error, FAULT_MISSING_SHARD, "%s: the snapshot that it names is not in %s", ref,
              snapshots);
}

// The blobs are the snapshots' files once more, under names that say nothing.
static bool is_blob_store(Snapshot *snapshot, const char *path_string) {
  Text path = text_of(path_string);
  if (text_is(path_base(path_folder(path)), "blobs")) path = path_folder(path);
  return text_is(path_base(path), "blobs") && is_repository(snapshot, path_folder(path));
}

const Format hub_cache_format = {
    .name = "hub-cache",
    .redirect = redirect,
    .is_unfinished = is_blob_store,
};
