#include "source/glob.h"

#include <fnmatch.h>

#include "format/registry.h"
#include "source/search.h"

// What stands between two slashes of a pattern.
typedef struct {
  const char *pattern;
  bool is_last;
} Part;

static bool fits(Part part, const char *name) {
  return fnmatch(part.pattern, name, FNM_PERIOD | FNM_NOESCAPE) == 0;
}

static bool name_matches(Arena *arena, Part part, const char *name, bool *matches, Error *error) {
  *matches = fits(part, name);
  Text prefix = text_of(name);
  if (*matches || !part.is_last || !format_drop_ending(&prefix)) return true;
  if (!arena_text(arena, prefix, &prefix, error)) return false;
  *matches = fits(part, prefix.data);
  return true;
}

// If `path` is a prefix that names a checkpoint, the ending of that one's main file; else NULL.
static const char *main_ending(Snapshot *snapshot, Text path) {
  for (size_t i = 0; format_at(i); i++) {
    const PrefixNaming *naming = format_at(i)->prefix;
    if (naming && snapshot_kind(snapshot, path, naming->main_ending) != PATH_ABSENT)
      return naming->main_ending;
  }
  return NULL;
}

static bool add_listed_matches(Finder *finder, Text folder, Part part, Strings *paths,
                               Error *error) {
  Text literal_start = {part.pattern, strcspn(part.pattern, GLOB_MARKS)};
  Strings names;
  if (!snapshot_list_prefixed(finder->snapshot, folder, literal_start, &names, error))
    return error_is_denial(error);
  for (size_t i = 0; i < names.count; i++) {
    bool matches;
    if (!name_matches(finder->arena, part, names.items[i], &matches, error)) return false;
    if (!matches) continue;
    const char *path = path_join(finder->arena, folder, text_of(names.items[i]), error);
    if (!path) return false;
    if (is_unfinished(finder->snapshot, path)) continue;
    if (!APPEND(finder->arena, *paths, path, error)) return false;
  }
  return true;
}

// A server may refuse for reasons that pass, and nothing else would show what was left out.
static bool may_pass_over(Snapshot *snapshot, const char *denied, Error *error) {
  const Error *refusal = snapshot_status(snapshot, denied).failure;
  if (refusal) *error = *refusal;
  return !refusal;
}

static bool add_matches(Finder *finder, Text folder, Part part, Strings *paths, Error *error) {
  if (!workers_proceed(finder->snapshot->storage->workers, error)) return false;
  const char *literal = path_join(finder->arena, folder, text_of(part.pattern), error);
  if (!literal) return false;
  PathKind kind = snapshot_kind(finder->snapshot, text_of(literal), "");
  if (kind == PATH_DENIED) return may_pass_over(finder->snapshot, literal, error);
  if (kind != PATH_ABSENT) return APPEND(finder->arena, *paths, literal, error);

  const char *ending = part.is_last ? main_ending(finder->snapshot, text_of(literal)) : NULL;
  if (ending) {
    const char *main_file = path_with(finder->arena, text_of(literal), ending, error);
    return main_file && APPEND(finder->arena, *paths, main_file, error);
  }
  const Error *refusal = snapshot_refusal(finder->snapshot, literal);
  // A bucket may let us list a folder, and yet not see those above it.
  if (refusal && !part.is_last && !is_glob(part.pattern))
    return APPEND(finder->arena, *paths, literal, error);
  if (refusal) return may_pass_over(finder->snapshot, literal, error);
  return !is_glob(part.pattern) || add_listed_matches(finder, folder, part, paths, error);
}

// Links may lead in circles, so each folder is entered once.
static bool add_unseen_folders(Finder *finder, const Strings *paths, NameIndex *seen,
                               Strings *folders, Error *error) {
  for (size_t i = 0; i < paths->count; i++) {
    FileStatus status = snapshot_status(finder->snapshot, paths->items[i]);
    Text identity = {(const char *)&status.identity, sizeof status.identity};
    if (status.kind != PATH_FOLDER || name_index_find(seen, identity)) continue;
    if (!arena_text(finder->arena, identity, &identity, error)) return false;
    if (!name_index_add(seen, finder->arena, identity, 0, error)) return false;
    if (!APPEND(finder->arena, *folders, paths->items[i], error)) return false;
  }
  return true;
}

// Adds the roots, and the folders below them.
static bool add_descendants(Finder *finder, const Strings *roots, Strings *folders, Error *error) {
  NameIndex seen = {0};
  if (!add_unseen_folders(finder, roots, &seen, folders, error)) return false;
  for (size_t i = 0; i < folders->count; i++) {
    Text folder = text_of(folders->items[i]);
    // It is listed first, so that the formats are answered from the listing.
    Strings inside = {0};
    if (!add_matches(finder, folder, (Part){.pattern = "*"}, &inside, error)) return false;
    FolderClaim claim;
    if (!format_claim_folder(finder, folder, &claim, error)) return false;
    if (claim.is_exclusive) continue;
    if (!add_unseen_folders(finder, &inside, &seen, folders, error)) return false;
  }
  return true;
}

bool glob_descendants(Finder *finder, const char *root, Strings *folders, Error *error) {
  return add_descendants(finder, &(Strings){.items = &root, .count = 1}, folders, error);
}

// Replaces the paths with what the part matches in them.
static bool expand_part(Finder *finder, Part part, Strings *paths, Error *error) {
  Strings folders = *paths;
  *paths = (Strings){0};
  if (strcmp(part.pattern, "**") == 0) return add_descendants(finder, &folders, paths, error);
  for (size_t i = 0; i < folders.count; i++)
    if (!add_matches(finder, text_of(folders.items[i]), part, paths, error)) return false;
  return true;
}

// Takes off the folder that a pattern starts from.
static const char *take_root(Arena *arena, Text *pattern, Error *error) {
  if (!is_url(*pattern)) return text_take(pattern, "/") ? "/" : ".";
  Text root = url_root(*pattern);
  *pattern = text_from(*pattern, root.size);
  text_take(pattern, "/");
  return path_with(arena, root, "", error);
}

bool glob_expand(Finder *finder, const char *pattern, Strings *paths, Error *error) {
  *paths = (Strings){0};
  Text relative = text_of(pattern);
  const char *root = take_root(finder->arena, &relative, error);
  if (!root || !APPEND(finder->arena, *paths, root, error)) return false;

  // `**` gives folders, so one at the end stands for all that is in them.
  const char *ending = text_is(path_base(relative), "**") ? "/*" : "";
  char *rest = arena_printf(finder->arena, error, "%s%s", relative.data, ending);
  if (!rest) return false;
  while (rest) {
    const char *part = strsep(&rest, "/");
    if (!expand_part(finder, (Part){part, .is_last = !rest}, paths, error)) return false;
  }
  return true;
}
