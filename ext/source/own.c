#include "source/own.h"

#include "format/open.h"
#include "format/registry.h"
#include "source/search.h"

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

bool own_checkpoints(Finder *finder, const char *folder, bool is_glance, Locations *own,
                     Error *error) {
  // Beside a run there may be a data set, of more files than are worth opening.
  enum { MOST_OPENED_AT_A_GLANCE = 256 };
  *own = (Locations){0};
  Location whole;
  if (!locate_path(finder, folder, &whole, error)) return false;
  if (whole.name) return APPEND(finder->arena, *own, whole, error);

  Strings names;
  if (!snapshot_list(finder->snapshot, text_of(folder), &names, error)) return false;
  Search search = {.finder = finder,
                   .skips_folders = true,
                   .goes_by_names = is_glance && names.count > MOST_OPENED_AT_A_GLANCE};
  if (!search_folder(&search, folder, error) || !search_finish(&search, error)) return false;
  *own = search.found;
  return format_choose(finder, text_of(folder), own, error) && drop_settings(finder, own, error);
}

bool any_are_weights(Finder *finder, const Locations *locations, bool *are_weights, Error *error) {
  *are_weights = false;
  for (size_t i = 0; i < locations->count && !*are_weights; i++) {
    const Location *location = &locations->items[i];
    if (is_auxiliary(location)) continue;
    const Format *suggested = format_suggested_by(text_of(location->path));
    bool is_settings = false;
    bool may_be_settings = !suggested || suggested->may_hold_settings;
    if (may_be_settings && !holds_only_settings(finder, location, &is_settings, error))
      return false;
    *are_weights = !is_settings;
  }
  return true;
}
