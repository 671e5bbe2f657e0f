#include "source/search.h"

#include <stdlib.h>

#include "format/open.h"
#include "format/registry.h"

typedef struct SearchedFolder {
  FolderClaim claim;
  bool has_read_indexes;
} SearchedFolder;

bool locate_path(Finder *finder, const char *path, Location *location, Error *error) {
  FileStatus status = snapshot_status(finder->snapshot, path);
  *location = (Location){0};
  if (!snapshot_vouch(finder->snapshot, true, error)) return false;
  if (status.system_error == ERRNO_RESTRICTED)
    return fail_errno(error, ERRNO_RESTRICTED, "open it", path);
  if (status.kind == PATH_FOLDER) {
    FolderClaim claim;
    if (!format_claim_folder(finder, text_of(path), &claim, error)) return false;
    *location = claim.location;
    return true;
  }
  // With an ending after it, a root would be another host.
  if (!is_url_root(text_of(path)) && !format_claim(finder, text_of(path), location, error))
    return false;
  if (!location->name && status.kind != PATH_ABSENT) *location = lone_path(path);
  return true;
}

bool is_unfinished(Snapshot *snapshot, const char *path) {
  Text name = path_base(text_of(path));
  if (path_drop_temporary(&name) || text_ends(name, ".lock") || text_ends(name, "~")) return true;
  // macOS puts such a file beside each that it copies to a foreign disk.
  if (text_starts(name, "._")) return true;
  return format_is_unfinished(snapshot, path) || format_is_unfinished_save(snapshot, path);
}

bool is_auxiliary(const Location *location) {
  const Format *suggested = location->format ? NULL : format_suggested_by(text_of(location->path));
  return suggested && suggested->is_auxiliary;
}

bool list_searchable(Finder *finder, const char *folder, Strings *paths, Error *error) {
  *paths = (Strings){0};
  Strings names;
  if (!snapshot_list(finder->snapshot, text_of(folder), &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    Text name = text_of(names.items[i]);
    if (text_starts(name, ".")) continue;
    if (!workers_proceed(finder->snapshot->storage->workers, error)) return false;
    const char *path = path_join(finder->arena, text_of(folder), name, error);
    if (!path) return false;
    if (is_unfinished(finder->snapshot, path)) continue;
    if (!APPEND(finder->arena, *paths, path, error)) return false;
  }
  return true;
}

// The last few, since the latest are those that a user is likely to want.
const char *list_of_names(Arena *arena, Text folder, const Locations *locations, Error *error) {
  enum { MOST_SHOWN = 12 };
  if (locations->count == 0) return "no checkpoint";
  size_t first = locations->count - min_u64(locations->count, MOST_SHOWN);
  const char *names = first ? "..." : "";
  for (size_t i = first; names && i < locations->count; i++) {
    Text name = text_of(locations->items[i].name);
    if (name.size > folder.size && path_is_within(name, folder)) {
      name = text_from(name, folder.size);
      text_take(&name, "/");
    }
    names = arena_printf(arena, error, "%s%s%.100s", names, *names ? ", " : "", name.data);
  }
  return names;
}

bool search_add(Search *search, Location location, Error *error) {
  Arena *arena = search->finder->arena;
  Text name = text_of(location.name);
  if (name_index_find(&search->names, name)) return true;
  if (!name_index_add(&search->names, arena, name, 0, error)) return false;
  return APPEND(arena, search->found, location, error);
}

static SearchedFolder *visit_folder(Search *search, Text path, Error *error) {
  const NameEntry *known = name_index_find(&search->folder_paths, path);
  if (known) return search->folders.items[known->value];
  Arena *arena = search->finder->arena;
  SearchedFolder *folder = NEW(arena, SearchedFolder, 1, error);
  if (!folder || !format_claim_folder(search->finder, path, &folder->claim, error)) return NULL;
  size_t place = search->folders.count;
  if (!APPEND(arena, search->folders, folder, error)) return NULL;
  return name_index_add(&search->folder_paths, arena, path, place, error) ? folder : NULL;
}

bool search_add_claim(Search *search, Text folder_path, bool *is_exclusive, Error *error) {
  const SearchedFolder *folder = visit_folder(search, folder_path, error);
  if (!folder) return false;
  const FolderClaim *claim = &folder->claim;
  *is_exclusive = claim->is_exclusive;
  for (size_t i = 0; i < claim->parts.count; i++) {
    Text part = text_of(claim->parts.items[i]);
    if (!name_index_add(&search->parts, search->finder->arena, part, 0, error)) return false;
  }
  return !claim->location.name || search_add(search, claim->location, error);
}

bool search_add_owner(Search *search, const char *path, bool *is_owned, Error *error) {
  const SearchedFolder *folder = visit_folder(search, path_folder(text_of(path)), error);
  if (!folder) return false;
  *is_owned = folder->claim.is_exclusive;
  return !*is_owned || search_add(search, folder->claim.location, error);
}

// To claim one of the shards of a set, a format looks at them all. So it is asked once for the set.
static bool claim_file(Search *search, Text path, Location *location, Error *error) {
  Finder *finder = search->finder;
  Text stem = path;
  uint64_t n_shards;
  if (!path_drop_shard(&stem, &n_shards)) return format_claim(finder, path, location, error);

  const char *set =
      arena_printf(finder->arena, error, "%.*s/%" PRIu64, (int)stem.size, stem.data, n_shards);
  if (!set) return false;
  const NameEntry *known = name_index_find(&search->shard_sets, text_of(set));
  if (known) {
    *location = search->set_claims.items[known->value];
    return true;
  }
  if (!format_claim(finder, path, location, error)) return false;
  size_t place = search->set_claims.count;
  if (!APPEND(finder->arena, search->set_claims, *location, error)) return false;
  return name_index_add(&search->shard_sets, finder->arena, text_of(set), place, error);
}

static bool read_index(Search *search, const Format *format, const char *path, Error *error) {
  Finder *finder = search->finder;
  if (snapshot_status(finder->snapshot, path).kind != PATH_FILE) return true;
  Strings shards = {0};
  // Whoever opens a bad index will say what is wrong with it.
  if (!format->index->list_shards(finder, path, &shards, error))
    return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
  size_t place = search->indexes.count;
  for (size_t i = 0; i < shards.count; i++)
    if (!name_index_add(&search->shard_paths, finder->arena, text_of(shards.items[i]), place,
                        error))
      return false;
  return APPEND(finder->arena, search->indexes, path, error);
}

static bool read_indexes(Search *search, Text folder_path, Error *error) {
  Finder *finder = search->finder;
  SearchedFolder *folder = visit_folder(search, folder_path, error);
  if (!folder) return false;
  if (folder->has_read_indexes) return true;
  folder->has_read_indexes = true;

  Strings names;
  if (!snapshot_list_prefixed(finder->snapshot, folder_path, TEXT(""), &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    Text name = text_of(names.items[i]);
    const Format *format = format_of_index(name);
    if (!format) continue;
    const char *path = path_join(finder->arena, folder_path, name, error);
    if (!path || !read_index(search, format, path, error)) return false;
  }
  return true;
}

// The content is looked at only if it is a regular file: a pipe would hang us.
static bool recognise(Search *search, const char *path, Candidates candidates, bool *recognised,
                      Error *error) {
  Snapshot *snapshot = search->finder->snapshot;
  *recognised = false;
  if (search->goes_by_names || snapshot_status(snapshot, path).kind != PATH_FILE) return true;
  return format_recognises(snapshot, path, candidates, recognised, error);
}

static bool consider_leftover(Search *search, const char *path, Error *error) {
  bool counts = format_suggested_by(text_of(path)) != NULL;
  if (!counts && !recognise(search, path, TRY_AUXILIARY, &counts, error)) return false;
  return !counts || search_add(search, lone_path(path), error);
}

// Whether a file that no index names is a checkpoint, going by its name or else by its content. A
// model in a format that isn't read is one, for the sake of the error that says so.
static bool counts_beside_others(Search *search, const char *path, bool *counts, Error *error) {
  const Format *suggested = format_suggested_by(text_of(path));
  *counts = suggested ? !suggested->is_auxiliary : format_is_unread(text_of(path));
  if (*counts) return true;
  Candidates candidates = suggested && search->takes_auxiliary ? TRY_ALL : TRY_PRIMARY;
  return recognise(search, path, candidates, counts, error);
}

// A file that is named as one shard of several stands for its set, though no index names it.
static bool add_file_or_set(Search *search, const char *path, Error *error) {
  const char *name;
  if (!format_name_set(search->finder->arena, text_of(path), &name, error)) return false;
  if (name && name_index_find(&search->names, text_of(name))) return true;
  Location set = {0};
  if (name && !format_claim(search->finder, text_of(name), &set, error)) return false;
  return search_add(search, set.name ? set : lone_path(path), error);
}

static bool consider_unclaimed(Search *search, const char *path, Error *error) {
  if (!read_indexes(search, path_folder(text_of(path)), error)) return false;
  const NameEntry *shard = name_index_find(&search->shard_paths, text_of(path));
  if (shard) return search_add(search, lone_path(search->indexes.items[shard->value]), error);
  bool counts;
  if (!counts_beside_others(search, path, &counts, error)) return false;
  if (counts) return add_file_or_set(search, path, error);

  Text wanted = search->wanted_suffix;
  if (wanted.size && text_ends_folded(text_of(path), wanted.data))
    return consider_leftover(search, path, error);
  return APPEND(search->finder->arena, search->leftovers, path, error);
}

bool search_consider(Search *search, const char *path, Error *error) {
  Snapshot *snapshot = search->finder->snapshot;
  if (!workers_proceed(snapshot->storage->workers, error)) return false;
  PathKind kind = snapshot_status(snapshot, path).kind;
  // A trainer may have deleted it since the folder was listed.
  if (kind == PATH_ABSENT) return true;
  if (kind == PATH_FOLDER) {
    bool is_exclusive;
    return search->skips_folders || search_add_claim(search, text_of(path), &is_exclusive, error);
  }
  Location location;
  if (!claim_file(search, text_of(path), &location, error)) return false;
  if (location.name) return search_add(search, location, error);
  return consider_unclaimed(search, path, error);
}

// Such as "last.ckpt.part", unless a later attempt has finished the file.
static bool is_unfinished_file(Snapshot *snapshot, const char *path) {
  Text finished = text_of(path);
  if (text_starts(path_base(finished), ".") || !path_drop_temporary(&finished)) return false;
  const Format *suggested = format_suggested_by(finished);
  if (!suggested || suggested->is_auxiliary) return false;
  return snapshot_kind(snapshot, finished, "") == PATH_ABSENT;
}

static bool add_unfinished_saves(Search *search, const char *folder, Error *error) {
  Finder *finder = search->finder;
  Strings names;
  if (!snapshot_list(finder->snapshot, text_of(folder), &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    const char *path = path_join(finder->arena, text_of(folder), text_of(names.items[i]), error);
    if (!path) return false;
    bool is_save = format_is_unfinished_save(finder->snapshot, path) ||
                   is_unfinished_file(finder->snapshot, path);
    if (is_save && !search_add(search, unfinished_save(path), error)) return false;
  }
  return true;
}

bool search_folder(Search *search, const char *folder, Error *error) {
  if (search->takes_unfinished_saves && !add_unfinished_saves(search, folder, error)) return false;
  Strings paths;
  if (!list_searchable(search->finder, folder, &paths, error)) return false;
  for (size_t i = 0; i < paths.count; i++)
    if (!search_consider(search, paths.items[i], error)) return false;
  return true;
}

static bool consider_leftovers(Search *search, Error *error) {
  for (size_t i = 0; i < search->leftovers.count; i++)
    if (!consider_leftover(search, search->leftovers.items[i], error)) return false;
  return true;
}

// Leaves what is before the number, if the path ends in one and has no suffix that a format knows.
static bool drop_bare_number(Text *path) {
  return !format_suggested_by(*path) && text_drop_digits(path).size > 0;
}

// Saves such as "model_9" are known only by their content. One that has lost its own, beside
// others that haven't, is added so that it fails when opened. An earlier one would pass for the
// last.
static bool add_lost_files(Search *search, Error *error) {
  NameIndex runs = {0};
  for (size_t i = 0; search->leftovers.count && i < search->found.count; i++) {
    const Location *save = &search->found.items[i];
    Text run = text_of(save->path);
    if (strcmp(save->name, save->path) != 0 || !drop_bare_number(&run)) continue;
    if (name_index_find(&runs, run)) continue;
    if (!name_index_add(&runs, search->finder->arena, run, 0, error)) return false;
  }
  for (size_t i = 0; runs.entries.count && i < search->leftovers.count; i++) {
    const char *path = search->leftovers.items[i];
    Text run = text_of(path);
    if (!drop_bare_number(&run) || !name_index_find(&runs, run)) continue;
    if (!search_add(search, lone_path(path), error)) return false;
  }
  return true;
}

static void drop_parts(Search *search) {
  Locations *found = &search->found;
  size_t n_kept = 0;
  for (size_t i = 0; i < found->count; i++)
    if (!name_index_find(&search->parts, text_of(found->items[i].name)))
      found->items[n_kept++] = found->items[i];
  found->count = n_kept;
}

static int compare_locations(const void *a, const void *b) {
  const Location *first = a, *second = b;
  return text_compare_natural(text_of(first->name), text_of(second->name));
}

bool search_finish(Search *search, Error *error) {
  Locations *found = &search->found;
  if (found->count == 0 && !consider_leftovers(search, error)) return false;
  if (!add_lost_files(search, error)) return false;
  drop_parts(search);
  if (found->count) qsort(found->items, found->count, sizeof *found->items, compare_locations);
  return true;
}
