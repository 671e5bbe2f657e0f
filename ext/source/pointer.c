#include "source/pointer.h"

#include "format/registry.h"
#include "source/search.h"

static bool list_checkpoints(Finder *finder, const char *folder, Locations *locations,
                             Error *error) {
  Search search = {.finder = finder};
  if (!search_folder(&search, folder, error) || !search_finish(&search, error)) return false;
  *locations = search.found;
  return true;
}

// No file leads to a URL, and a remote one leads only further into its own folder.
static bool may_lead_to(Text folder, Text recorded) {
  return is_url(folder) ? path_stays_inside(recorded) : !is_url(recorded);
}

static bool locate_recorded(Finder *finder, Text folder, Text recorded, Location *location,
                            Error *error) {
  if (!may_lead_to(folder, recorded)) return true;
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

  Locations beside = {0};
  const char *folder_path = path_with(finder->arena, folder, "", error);
  if (!folder_path) return false;
  bool can_list = snapshot_can_list(folder);
  if (can_list && !list_checkpoints(finder, folder_path, &beside, error)) return false;
  bool is_followed = has_name && (!text_starts(target.path, "/") || beside.count == 0);
  if (is_followed && !locate_recorded(finder, folder, target.path, location, error)) return false;
  if (location->name) return true;

  const char *names = list_of_names(finder->arena, folder, &beside, error);
  if (!names) return false;
  return fail(error, FAULT_MISSING_SHARD, "%s: its latest checkpoint, '%s', is not there%s%s",
              pointer, shown(target.name).text, can_list ? ". The folder holds: " : "",
              can_list ? names : "");
}

bool follow_pointer(Finder *finder, const char *path, Location *location, Error *error) {
  *location = (Location){0};
  const Format *format = format_of_pointer(path_base(text_of(path)));
  if (!format) return true;
  PointerTarget target = {0};
  if (!format->pointer->read(finder, path, &target, error)) return false;
  return !target.path.data || locate_target(finder, path, target, location, error);
}

bool follow_pointer_in(Finder *finder, Text folder, Location *location, Error *error) {
  *location = (Location){0};
  for (size_t i = 0; format_at(i) && !location->name; i++) {
    const PointerFiles *pointer = format_at(i)->pointer;
    if (!pointer) continue;
    const char *path = path_join(finder->arena, folder, text_of(pointer->name), error);
    if (!path || !follow_pointer(finder, path, location, error)) return false;
  }
  return true;
}
