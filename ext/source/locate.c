#include "source/locate.h"

#include <limits.h>

#include "format/formats.h"
#include "format/registry.h"
#include "format/tensorflow/state_file.h"
#include "io/folder_lock.h"
#include "source/glob.h"

bool locate_path(Finder *finder, const char *path, Location *location, Error *error) {
  FileStatus status = snapshot_status(finder->snapshot, path);
  PathKind kind = status.kind;
  *location = (Location){0};
  if (status.system_error == ERRNO_RESTRICTED)
    return fail_errno(error, ERRNO_RESTRICTED, "open it", path);
  if (kind == PATH_FOLDER) return savedmodel_format.claim(finder, text_of(path), location, error);
  if (!format_claim(finder, text_of(path), location, error)) return false;
  if (!location->name && kind != PATH_ABSENT) *location = (Location){path, path, NULL};
  return true;
}

static bool list_checkpoints(Finder *finder, const char *folder, Locations *locations,
                             Error *error) {
  Search search = {.finder = finder};
  bool ok = search_folder(&search, folder, error) && search_finish(&search, error);
  *locations = search.found;
  return ok;
}

// The last few, since the latest are those that a user is likely to want.
static const char *names_of(Arena *arena, const Locations *locations, Error *error) {
  enum { MOST_SHOWN = 12 };
  const char *names = locations->count == 0           ? "no checkpoint"
                      : locations->count > MOST_SHOWN ? "..."
                                                      : "";
  for (size_t i = locations->count - min_u64(locations->count, MOST_SHOWN);
       names && i < locations->count; i++)
    names = arena_printf(arena, error, "%s%s%.100s", names, *names ? ", " : "",
                         path_base(text_of(locations->items[i].name)).data);
  return names;
}

static bool locate_recorded(Finder *finder, Text folder, Text recorded, Location *location,
                            Error *error) {
  const char *path = text_starts(recorded, "/") ? path_with(finder->arena, recorded, "", error)
                                                : path_join(finder->arena, folder, recorded, error);
  return path && (path = path_clean(finder->arena, text_of(path), error)) &&
         locate_path(finder, path, location, error);
}

// An absolute path is stale once a run is copied, so it counts only where the state file is alone.
static bool locate_latest(Finder *finder, const char *state_file, Text latest, Location *location,
                          Error *error) {
  Text folder = path_folder(text_of(state_file)), name = state_file_base(latest);
  *location = (Location){0};
  if (name.size && !locate_recorded(finder, folder, name, location, error)) return false;
  if (location->name) return true;
  Locations beside;
  const char *folder_path = path_with(finder->arena, folder, "", error), *names;
  if (!folder_path || !list_checkpoints(finder, folder_path, &beside, error) ||
      !(names = names_of(finder->arena, &beside, error)))
    return false;
  bool is_followed = name.size && (!text_starts(latest, "/") || beside.count == 0);
  if (is_followed && !locate_recorded(finder, folder, latest, location, error)) return false;
  return location->name ||
         fail(error, FAULT_MISSING_SHARD,
              "%s: its latest checkpoint, '%s', is not there. The folder holds: %s", state_file,
              shown(name).text, names);
}

// `location->name` is NULL if it is not a state file.
static bool follow_state_file(Finder *finder, const char *path, Location *location, Error *error) {
  Text latest = {0};
  *location = (Location){0};
  if (text_is(path_base(text_of(path)), STATE_FILE_NAME) &&
      !state_file_read(finder->snapshot, path, finder->arena, &latest, error))
    return false;
  return !latest.data || locate_latest(finder, path, latest, location, error);
}

static void keep_best_indexes(Locations *locations) {
  static const char *const kinds[] = {".safetensors.index.json", ".safetensors.index.", ".index."};
  for (size_t kind = 0; kind < COUNT(kinds); kind++) {
    size_t kept = 0;
    for (size_t i = 0; i < locations->count; i++)
      if (is_shard_index(&locations->items[i]) &&
          text_contains(path_base(text_of(locations->items[i].path)), kinds[kind]))
        locations->items[kept++] = locations->items[i];
    if (kept == 0) continue;
    locations->count = kept;
    return;
  }
}

// Trainers pickle their settings beside the weights, in files such as training_args.bin.
static bool drop_settings(Finder *finder, Locations *locations, Error *error) {
  enum { LARGEST_SETTINGS = MIB, MOST_TRIED = 8 };
  if (locations->count < 2 || locations->count > MOST_TRIED) return true;
  size_t kept = 0;
  for (size_t i = 0; i < locations->count; i++) {
    const Location *location = &locations->items[i];
    FileStatus status = snapshot_status(finder->snapshot, location->path);
    bool is_small = !location->format && status.kind == PATH_FILE && status.size < LARGEST_SETTINGS;
    Checkpoint *checkpoint = is_small ? checkpoint_open(finder->snapshot, location, error) : NULL;
    if (is_small && !checkpoint && error_is_fatal(error)) return false;
    if (!checkpoint || checkpoint->format != &pytorch_format || checkpoint->tensors.count)
      locations->items[kept++] = *location;
    checkpoint_release(checkpoint);
  }
  if (kept) locations->count = kept;
  return true;
}

// Several are found where the folder doesn't say which it means.
static bool locate_in_folder(Finder *finder, const char *folder, FolderMeaning meaning,
                             Locations *locations, Error *error) {
  Location one;
  *locations = (Locations){0};
  const char *state_file = path_join(finder->arena, text_of(folder), TEXT(STATE_FILE_NAME), error);
  if (!state_file || !locate_path(finder, folder, &one, error)) return false;
  if (!one.name && meaning == FOLDER_MEANS_ONE &&
      !follow_state_file(finder, state_file, &one, error))
    return false;
  if (one.name) return APPEND(finder->arena, *locations, one, error);
  if (!list_checkpoints(finder, folder, locations, error)) return false;
  if (meaning == FOLDER_MEANS_ALL) return true;
  keep_best_indexes(locations);
  return drop_settings(finder, locations, error);
}

static bool locate_folder(Finder *finder, const char *folder, FolderMeaning meaning,
                          Locations *locations, Error *error) {
  if (!locate_in_folder(finder, folder, meaning, locations, error)) return false;
  if (locations->count == 0)
    return fail(error, FAULT_NOT_CHECKPOINT,
                "%s: there is no checkpoint directly in this folder; '%s/**' looks below it too",
                folder, folder);
  if (locations->count == 1 || meaning == FOLDER_MEANS_ALL) return true;
  const char *names = names_of(finder->arena, locations, error);
  return names &&
         misuse(error,
                "%s: this folder holds %zu checkpoints (%s). Name one, or use '%s/*' for all",
                folder, locations->count, names, folder);
}

static bool consider_match(Search *search, const char *pattern, const char *path,
                           FolderMeaning meaning, Error *error) {
  Locations inside = {0};
  Location latest = {0};
  if (text_is(path_base(text_of(pattern)), STATE_FILE_NAME) &&
      !follow_state_file(search->finder, path, &latest, error))
    return false;
  if (latest.name) return search_add(search, latest, error);
  // With `**`, what is in a folder is matched by itself.
  if (snapshot_status(search->finder->snapshot, path).kind != PATH_FOLDER || strstr(pattern, "**"))
    return search_consider(search, path, error);
  if (!locate_in_folder(search->finder, path, meaning, &inside, error))
    return error_is_denial(error);
  for (size_t i = 0; i < inside.count; i++) {
    // A folder of logs holds a graph, and no weights.
    const Format *suggested = format_suggested_by(text_of(inside.items[i].path));
    if (!inside.items[i].format && suggested && suggested->is_incidental) continue;
    if (!search_add(search, inside.items[i], error)) return false;
  }
  return true;
}

static bool locate_glob(Finder *finder, const char *pattern, FolderMeaning meaning,
                        Locations *locations, Error *error) {
  const char *suffix = strrchr(path_base(text_of(pattern)).data, '.');
  Search search = {.finder = finder,
                   .wanted_suffix = text_of(suffix && !is_glob(suffix) ? suffix : NULL)};
  Strings paths;
  if (!glob_expand(finder->snapshot, finder->arena, pattern, &paths, error)) return false;
  for (size_t i = 0; i < paths.count; i++)
    if (!workers_proceed(finder->snapshot->storage->workers, error) ||
        !consider_match(&search, pattern, paths.items[i], meaning, error))
      return false;
  bool ok = search_finish(&search, error);
  *locations = search.found;
  return ok;
}

// Finds none if nothing is there.
static bool locate_spelling(Finder *finder, Text spelling, FolderMeaning meaning,
                            Locations *locations, Error *error) {
  const char *path = path_clean(finder->arena, spelling, error);
  Location one;
  if (!path) return false;
  if (snapshot_status(finder->snapshot, path).kind == PATH_FOLDER)
    return locate_folder(finder, path, meaning, locations, error);
  if (!follow_state_file(finder, path, &one, error) ||
      (!one.name && !locate_path(finder, path, &one, error)))
    return false;
  if (one.name) return APPEND(finder->arena, *locations, one, error);
  return !is_glob(path) || locate_glob(finder, path, meaning, locations, error);
}

// While one of our writers swaps a checkpoint's files, there is a moment when it has none.
static bool locate_between_writes(Finder *finder, Text spelling, FolderMeaning meaning,
                                  Locations *locations, Error *error) {
  const char *path = path_clean(finder->arena, spelling, error);
  if (!path) return false;
  Text folder = path_folder(text_of(path));
  int lock;
  if (!folder_lock_shared(finder->snapshot->storage->workers, folder, &lock, error)) return false;
  snapshot_look_again(finder->snapshot, folder);
  bool ok = locate_spelling(finder, spelling, meaning, locations, error);
  folder_unlock(lock);
  return ok;
}

// What copying and pasting adds to a path.
static Text tidied(Text typed) {
  Text text = text_trim(text_without_bom(typed));
  if (text.size > 2 && (*text.data == '"' || *text.data == '\'') &&
      text.data[text.size - 1] == *text.data)
    text = (Text){text.data + 1, text.size - 2};
  text_take(&text, "file://");
  return text;
}

static bool not_found(Finder *finder, Text typed, Error *error) {
  const char *path = path_clean(finder->arena, typed, error),
             *pattern = path ? path_with(finder->arena, text_of(path), "*", error) : NULL;
  if (!pattern) return false;
  if (text_contains(typed, "://"))
    return misuse(error, "%s: it is a URL; download it, or mount it, and give its path",
                  shown(typed).text);
  if (is_glob(path))
    return fail(error, FAULT_MISSING_SHARD, "%s: no checkpoint matches this pattern", path);
  Locations similar = {0};
  if (!locate_glob(finder, pattern, FOLDER_MEANS_ALL, &similar, error) && error_is_fatal(error))
    return false;
  const char *names = similar.count ? names_of(finder->arena, &similar, error) : "";
  return names &&
         fail(error, FAULT_MISSING_SHARD, "%s: no such file, folder or checkpoint prefix%s%s%s",
              path, similar.count ? ". These start the same way: " : "", names,
              text_contains(typed, "\\") ? ". Folders are separated by /, not \\" : "");
}

bool source_locate(Finder *finder, Text typed, FolderMeaning meaning, Locations *locations,
                   Error *error) {
  Text tidy = tidied(typed);
  *locations = (Locations){0};
  if (tidy.size == 0)
    return misuse(error, "the source is empty: give a path, a glob, a ref or a BLOB");
  if (memchr(typed.data, 0, typed.size))
    return misuse(error, "the source has a NUL in it, so it is no path; the bytes of a file must "
                         "be given as a BLOB");
  if (typed.size >= PATH_MAX) return misuse(error, "%s: this path is too long", shown(typed).text);
  if (!locate_spelling(finder, typed, meaning, locations, error)) return false;
  if (!locations->count && !locate_between_writes(finder, tidy, meaning, locations, error))
    return false;
  return locations->count || not_found(finder, tidy, error);
}
