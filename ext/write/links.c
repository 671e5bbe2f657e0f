#include "write/links.h"

bool home_find(Home *home, const PatchJob *patch, const char *folder, Error *error) {
  Snapshot *snapshot = patch->holder->snapshot;
  Text resolved = text_of(snapshot_resolve(snapshot, folder, error));
  if (!resolved.data) return false;
  *home = (Home){snapshot, resolved, resolved};
  for (Text above = resolved; text_contains(above, "/snapshots/"); above = path_folder(above)) {
    Text repository = path_folder(above);
    if (!text_drop(&repository, "/snapshots")) continue;
    home->blobs = text_of(path_with(&patch->holder->arena, repository, "/blobs", error));
    return home->blobs.data;
  }
  return true;
}

const char *home_resolve(const Home *home, const char *path, Error *error) {
  const char *resolved = snapshot_resolve(home->snapshot, path, error);
  if (!resolved) return NULL;
  if (path_is_within(text_of(resolved), home->folder)) return resolved;
  if (path_is_within(text_of(resolved), home->blobs)) return resolved;
  misuse(error,
         "%s is a link to %s, outside the model's folder. If that belongs in the copy, put it in "
         "the link's place",
         path, resolved);
  return NULL;
}

bool home_check_own_files(const Home *home, const PatchJob *patch, Error *error) {
  const char *first = snapshot_resolve(home->snapshot, patch->files.items[0]->source->path, error);
  if (!first) return false;
  // An index may say anything of a shard that has no header.
  bool shards_have_headers = !patch->base->format->sums_are_in_index;
  for (size_t i = 1; i < patch->files.count; i++) {
    const PatchFile *file = patch->files.items[i];
    if (shards_have_headers && file->placements.count) continue;
    const char *resolved = snapshot_resolve(home->snapshot, file->source->path, error);
    if (!resolved) return false;
    bool is_beside_first = text_equal(path_folder(text_of(resolved)), path_folder(text_of(first)));
    if (!is_beside_first && !home_resolve(home, file->source->path, error)) return false;
  }
  return true;
}
