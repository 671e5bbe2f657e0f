#include "source/search.h"

#include <stdlib.h>

#include "format/foreign.h"
#include "format/formats.h"
#include "format/registry.h"
#include "format/shard_index.h"

bool is_temporary_name(Text name) {
  static const char *const endings[] = {
      ".tmp",        ".temp",     ".part",  ".partial", ".incomplete",
      ".crdownload", ".download", ".gstmp", ".lock",    "~"};
  for (size_t i = 0; i < COUNT(endings); i++)
    if (text_ends(name, endings[i])) return true;
  // TensorFlow's are PREFIX_temp, PREFIX_temp_HEX, FILE.tmpHEX and FILE.tempstateNUMBER.
  Text stem = name;
  while (stem.size && hex_value(stem.data[stem.size - 1]) >= 0) stem.size--;
  bool has_serial = name.size - stem.size >= 16;
  return text_starts(name, "._") || text_contains(name, ".tempstate") ||
         (has_serial && (text_ends(stem, "_temp_") || text_ends(stem, ".tmp")));
}

bool search_add(Search *search, Location location, Error *error) {
  Arena *arena = search->finder->arena;
  return name_index_find(&search->names, text_of(location.name)) ||
         (name_index_add(&search->names, arena, text_of(location.name), 0, error) &&
          APPEND(arena, search->found, location, error));
}

bool is_shard_index(const Location *location) {
  return is_index_name(path_base(text_of(location->path)));
}

static bool read_index(Search *search, const char *path, Error *error) {
  Arena *arena = search->finder->arena;
  Strings members = {0};
  // Whoever opens a bad index will say what is wrong with it.
  if (!shard_index_members(search->finder->snapshot, path, arena, &members, error))
    return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
  for (size_t i = 0; i < members.count; i++)
    if (!name_index_add(&search->members, arena, text_of(members.items[i]), search->indexes.count,
                        error))
      return false;
  return APPEND(arena, search->indexes, path, error);
}

static bool read_indexes(Search *search, Text folder, Error *error) {
  Finder *finder = search->finder;
  Strings names;
  if (name_index_find(&search->folders, folder)) return true;
  if (!name_index_add(&search->folders, finder->arena, folder, 0, error) ||
      !snapshot_list_prefixed(finder->snapshot, folder, TEXT(""), &names, error))
    return false;
  for (size_t i = 0; i < names.count; i++) {
    if (!is_index_name(text_of(names.items[i]))) continue;
    const char *path = path_join(finder->arena, folder, text_of(names.items[i]), error);
    if (!path || (snapshot_status(finder->snapshot, path).kind == PATH_FILE &&
                  !read_index(search, path, error)))
      return false;
  }
  return true;
}

static bool add_file(Search *search, const char *path, Error *error) {
  return search_add(search, (Location){path, path, NULL}, error);
}

static bool is_unread_name(Text path) {
  text_drop(&path, SHARD_INDEX_SUFFIX);
  return is_foreign_name(path);
}

static bool consider_leftover(Search *search, const char *path, bool with_unread, Error *error) {
  bool counts =
      format_suggested_by(text_of(path)) || (with_unread && is_unread_name(text_of(path)));
  if (!counts && snapshot_status(search->finder->snapshot, path).kind == PATH_FILE &&
      !format_recognises(search->finder->snapshot, path, true, &counts, error))
    return false;
  return !counts || add_file(search, path, error);
}

static bool consider_file(Search *search, const char *path, PathKind kind, Error *error) {
  Text text = text_of(path);
  const NameEntry *member = name_index_find(&search->members, text);
  if (member) path = search->indexes.items[member->value];
  bool is_unread = is_unread_name(text_of(path));
  const Format *suggested = format_suggested_by(text);
  bool counts = member ? !is_unread : suggested && !suggested->is_incidental;
  if (!counts && !member && kind == PATH_FILE && !(is_unread && is_index_name(path_base(text))) &&
      !format_recognises(search->finder->snapshot, path, false, &counts, error))
    return false;
  if (counts) return add_file(search, path, error);
  if (search->wanted_suffix.size && text_ends_folded(text, search->wanted_suffix.data))
    return consider_leftover(search, path, true, error);
  return APPEND(search->finder->arena, search->leftovers, path, error);
}

bool search_consider(Search *search, const char *path, Error *error) {
  Text text = text_of(path);
  if (is_temporary_name(path_base(text))) return true;
  PathKind kind = snapshot_status(search->finder->snapshot, path).kind;
  Location location = {0};
  if (kind == PATH_FOLDER)
    return savedmodel_format.claim(search->finder, text, &location, error) &&
           (!location.name || search_add(search, location, error));
  // A trainer may have deleted it since the folder was listed.
  if (kind == PATH_ABSENT) return true;
  if (!format_claim(search->finder, text, &location, error)) return false;
  if (location.name) return search_add(search, location, error);
  return read_indexes(search, path_folder(text), error) && consider_file(search, path, kind, error);
}

bool search_folder(Search *search, const char *folder, Error *error) {
  Strings names;
  if (!snapshot_list(search->finder->snapshot, text_of(folder), &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    if (*names.items[i] == '.') continue;
    const char *path =
        path_join(search->finder->arena, text_of(folder), text_of(names.items[i]), error);
    if (!path || !workers_proceed(search->finder->snapshot->storage->workers, error) ||
        !search_consider(search, path, error))
      return false;
  }
  return true;
}

static int compare_locations(const void *a, const void *b) {
  return text_compare_natural(text_of(((const Location *)a)->name),
                              text_of(((const Location *)b)->name));
}

bool search_finish(Search *search, Error *error) {
  // A format that isn't read comes last of all, for the sake of the error that says so.
  for (int with_unread = 0; with_unread < 2 && search->found.count == 0; with_unread++)
    for (size_t i = 0; i < search->leftovers.count; i++)
      if (!consider_leftover(search, search->leftovers.items[i], with_unread, error)) return false;
  if (search->found.count)
    qsort(search->found.items, search->found.count, sizeof(Location), compare_locations);
  return true;
}
