#include "source/folder.h"

#include "format/open.h"
#include "format/registry.h"

static bool list_checkpoints(Finder *finder, const char *folder, Locations *locations,
                             Error *error) {
  Search search = {.finder = finder};
  if (!search_folder(&search, folder, error) || !search_finish(&search, error)) return false;
  *locations = search.found;
  return true;
}

// The last few, since the latest are those that a user is likely to want.
const char *list_of_names(Arena *arena, const Locations *locations, Error *error) {
  enum { MOST_SHOWN = 12 };
  if (locations->count == 0) return "no checkpoint";
  size_t first = locations->count - min_u64(locations->count, MOST_SHOWN);
  const char *names = first ? "..." : "";
  for (size_t i = first; names && i < locations->count; i++) {
    const char *name = path_base(text_of(locations->items[i].name)).data;
    names = arena_printf(arena, error, "%s%s%.100s", names, *names ? ", " : "", name);
  }
  return names;
}

static bool locate_recorded(Finder *finder, Text folder, Text recorded, Location *location,
                            Error *error) {
  const char *path = text_starts(recorded, "/") ? path_with(finder->arena, recorded, "", error)
                                                : path_join(finder->arena, folder, recorded, error);
  const char *clean = path ? path_clean(finder->arena, text_of(path), error) : NULL;
  return clean && locate_path(finder, clean, location, error);
}

// A run may have been copied since the pointer was written, so its target is first looked for
// beside it. An absolute path would lead to the original, and counts only if the pointer is alone.
static bool locate_target(Finder *finder, const char *pointer, PointerTarget target,
                          Location *location, Error *error) {
  Text folder = path_folder(text_of(pointer));
  bool has_name = target.name.size > 0;
  if (has_name && !locate_recorded(finder, folder, target.name, location, error)) return false;
  if (location->name) return true;

  Locations beside;
  const char *folder_path = path_with(finder->arena, folder, "", error);
  if (!folder_path || !list_checkpoints(finder, folder_path, &beside, error)) return false;
  bool is_followed = has_name && (!text_starts(target.path, "/") || beside.count == 0);
  if (is_followed && !locate_recorded(finder, folder, target.path, location, error)) return false;
  if (location->name) return true;

  const char *names = list_of_names(finder->arena, &beside, error);
  if (!names) return false;
  return fail(error, FAULT_MISSING_SHARD,
              "%s: its latest checkpoint, '%s', is not there. The folder holds: %s", pointer,
              shown(target.name).text, names);
}

bool follow_pointer(Finder *finder, const char *path, Location *location, Error *error) {
  *location = (Location){0};
  const Format *format = format_of_pointer(path_base(text_of(path)));
  if (!format) return true;
  PointerTarget target = {0};
  if (!format->pointer->read(finder, path, &target, error)) return false;
  return !target.path.data || locate_target(finder, path, target, location, error);
}

static bool follow_pointer_in(Finder *finder, Text folder, Location *location, Error *error) {
  for (size_t i = 0; format_at(i) && !location->name; i++) {
    const PointerFiles *pointer = format_at(i)->pointer;
    if (!pointer) continue;
    const char *path = path_join(finder->arena, folder, text_of(pointer->name), error);
    if (!path || !follow_pointer(finder, path, location, error)) return false;
  }
  return true;
}

static bool holds_only_settings(Finder *finder, const Location *location, bool *is_settings,
                                Error *error) {
  enum { LARGEST_SETTINGS = MIB };
  *is_settings = false;
  FileStatus status = snapshot_status(finder->snapshot, location->path);
  if (location->format || status.kind != PATH_FILE || status.size >= LARGEST_SETTINGS) return true;
  Checkpoint *checkpoint = checkpoint_open(finder->snapshot, location, error);
  if (!checkpoint) return !error_is_fatal(error);
  *is_settings = checkpoint->format->may_hold_settings && checkpoint->tensors.count == 0;
  checkpoint_release(checkpoint);
  return true;
}

// Unless they are all that there is.
static bool drop_settings(Finder *finder, Locations *locations, Error *error) {
  enum { MOST_TRIED = 8 };
  if (locations->count < 2 || locations->count > MOST_TRIED) return true;
  size_t n_kept = 0;
  for (size_t i = 0; i < locations->count; i++) {
    bool is_settings;
    if (!holds_only_settings(finder, &locations->items[i], &is_settings, error)) return false;
    if (!is_settings) locations->items[n_kept++] = locations->items[i];
  }
  if (n_kept) locations->count = n_kept;
  return true;
}

bool locate_in_folder(Finder *finder, const char *folder, FolderMeaning meaning,
                      Locations *locations, Error *error) {
  *locations = (Locations){0};
  Location one;
  if (!locate_path(finder, folder, &one, error)) return false;
  if (meaning == FOLDER_MEANS_ONE && !follow_pointer_in(finder, text_of(folder), &one, error))
    return false;
  if (one.name) return APPEND(finder->arena, *locations, one, error);

  if (!list_checkpoints(finder, folder, locations, error)) return false;
  if (meaning == FOLDER_MEANS_ALL) return true;
  if (!format_choose(finder, text_of(folder), locations, error)) return false;
  return drop_settings(finder, locations, error);
}
