#include "source/glob.h"

#include <fnmatch.h>

#include "base/name_index.h"
#include "format/tensorflow/v2.h"
#include "source/search.h"

// One in which TensorFlow is putting a checkpoint together.
static bool is_staging_folder(Snapshot *snapshot, const char *path) {
  Text name = path_base(text_of(path));
  if (is_temporary_name(name)) return true;
  if (!text_ends(name, "_temp")) return false;
  Strings names;
  Error ignored;
  if (!snapshot_list(snapshot, text_of(path), &names, &ignored)) return false;
  return !names.count || text_starts(text_of(names.items[0]), "part-");
}

static bool name_matches(Arena *arena, const char *part, const char *name, bool is_last,
                         bool *matches, Error *error) {
  Text prefix = text_of(name);
  *matches = fnmatch(part, name, FNM_PERIOD | FNM_NOESCAPE) == 0;
  if (*matches || !is_last || !bundle_drop_suffix(&prefix)) return true;
  if (!arena_text(arena, prefix, &prefix, error)) return false;
  *matches = fnmatch(part, prefix.data, FNM_PERIOD | FNM_NOESCAPE) == 0;
  return true;
}

static bool add_matches(Snapshot *snapshot, Arena *arena, const char *folder, const char *part,
                        bool is_last, Strings *paths, Error *error) {
  const char *literal = path_join(arena, text_of(folder), text_of(part), error);
  if (!literal) return false;
  PathKind kind = snapshot_status(snapshot, literal).kind;
  if (kind == PATH_DENIED) return true;
  if (kind != PATH_ABSENT) return APPEND(arena, *paths, literal, error);
  if (is_last && snapshot_kind(snapshot, text_of(literal), ".index") != PATH_ABSENT)
    return (literal = path_with(arena, text_of(literal), ".index", error)) &&
           APPEND(arena, *paths, literal, error);
  if (!is_glob(part) || snapshot_status(snapshot, folder).kind != PATH_FOLDER) return true;
  Strings names;
  if (!snapshot_list(snapshot, text_of(folder), &names, error)) return error_is_denial(error);
  for (size_t i = 0; i < names.count; i++) {
    bool matches;
    if (!name_matches(arena, part, names.items[i], is_last, &matches, error)) return false;
    if (!matches) continue;
    const char *path = path_join(arena, text_of(folder), text_of(names.items[i]), error);
    if (!path || (!is_staging_folder(snapshot, path) && !APPEND(arena, *paths, path, error)))
      return false;
  }
  return true;
}

// Links may lead in circles, so each folder is entered once.
static bool add_unseen_folder(Snapshot *snapshot, Arena *arena, const char *path, NameIndex *seen,
                              Strings *folders, Error *error) {
  FileStatus status = snapshot_status(snapshot, path);
  if (status.kind != PATH_FOLDER) return true;
  Text key = {(const char *)&status.identity, sizeof status.identity};
  return name_index_find(seen, key) ||
         (arena_text(arena, key, &key, error) && name_index_add(seen, arena, key, 0, error) &&
          APPEND(arena, *folders, path, error));
}

static bool add_descendants(Snapshot *snapshot, Arena *arena, const Strings *roots,
                            Strings *folders, Error *error) {
  NameIndex seen = {0};
  for (size_t i = 0; i < roots->count; i++)
    if (!add_unseen_folder(snapshot, arena, roots->items[i], &seen, folders, error)) return false;
  for (size_t i = 0; i < folders->count; i++) {
    Strings inside = {0};
    if (!workers_proceed(snapshot->storage->workers, error) ||
        !add_matches(snapshot, arena, folders->items[i], "*", false, &inside, error))
      return false;
    for (size_t j = 0; j < inside.count; j++)
      if (!add_unseen_folder(snapshot, arena, inside.items[j], &seen, folders, error)) return false;
  }
  return true;
}

bool glob_expand(Snapshot *snapshot, Arena *arena, const char *pattern, Strings *paths,
                 Error *error) {
  *paths = (Strings){0};
  char *part = arena_printf(arena, error, "%s%s", pattern + (*pattern == '/'),
                            text_is(path_base(text_of(pattern)), "**") ? "/*" : "");
  if (!part || !APPEND(arena, *paths, *pattern == '/' ? "/" : ".", error)) return false;
  for (char *next; part; part = next) {
    if ((next = strchr(part, '/'))) *next++ = '\0';
    Strings folders = *paths;
    *paths = (Strings){0};
    bool descends = !strcmp(part, "**");
    if (descends && !add_descendants(snapshot, arena, &folders, paths, error)) return false;
    for (size_t i = 0; !descends && i < folders.count; i++)
      if (!workers_proceed(snapshot->storage->workers, error) ||
          !add_matches(snapshot, arena, folders.items[i], part, !next, paths, error))
        return false;
  }
  return true;
}
