#include "source/folder.h"

#include "format/open.h"
#include "format/registry.h"
#include "source/glob.h"
#include "source/lost_saves.h"
#include "source/own.h"
#include "source/pointer.h"
#include "source/run.h"

static bool add_subfolders(Search *search, const Subfolder *subfolders, size_t count,
                           Error *error) {
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < subfolders[i].inside.count; j++)
      if (!search_add(search, subfolders[i].inside.items[j], error)) return false;
  return true;
}

static bool choose_subfolder(Finder *finder, const Subfolders *subfolders, FolderAnswer *answer,
                             Error *error) {
  const Subfolder *chosen = latest_of_run(subfolders);
  // A folder that a format claims is one checkpoint, as a file is, and so may be the only one.
  const Subfolder *first = &subfolders->items[0];
  if (subfolders->count == 1 && strcmp(first->path, first->inside.items[0].name) == 0)
    chosen = first;

  Search search = {.finder = finder};
  if (!add_subfolders(&search, chosen ? chosen : first, chosen ? 1 : subfolders->count, error))
    return false;
  if (!search_finish(&search, error)) return false;
  *answer = (FolderAnswer){search.found, .is_unsettled = !chosen || search.found.count > 1};
  return true;
}

// Such as predictions that were saved beside a run's checkpoints.
static bool may_all_be_results(const Locations *locations) {
  for (size_t i = 0; i < locations->count; i++) {
    Text path = text_of(locations->items[i].path);
    const Format *format = format_suggested_by(path);
    if (!format || !format->may_hold_results) return false;
    if (format_is_usual_name(path_base(path))) return false;
  }
  return true;
}

static bool locate_one(Finder *finder, const char *folder, FolderAnswer *answer, Error *error) {
  Location one;
  if (!locate_path(finder, folder, &one, error)) return false;
  if (!one.name && !follow_pointer_in(finder, text_of(folder), &one, error)) return false;
  if (one.name) return APPEND(finder->arena, answer->locations, one, error);

  bool has_own_model;
  if (!own_checkpoints(finder, folder, false, &answer->locations, error)) return false;
  answer->is_unsettled = answer->locations.count > 1;
  if (!any_are_weights(finder, &answer->locations, &has_own_model, error)) return false;
  if (has_own_model && !may_all_be_results(&answer->locations)) return true;

  Subfolders subfolders;
  if (!list_subfolders(finder, folder, &subfolders, error)) return false;
  if (has_own_model && !latest_of_run(&subfolders)) return true;
  return subfolders.count == 0 || choose_subfolder(finder, &subfolders, answer, error);
}

static bool search_with_lost(Search *search, const char *folder, Error *error) {
  Locations lost = {0};
  if (!search_folder(search, folder, error)) return false;
  if (!format_add_lost(search->finder, text_of(folder), &lost, error)) return false;
  for (size_t i = 0; i < lost.count; i++)
    if (!search_add(search, lost.items[i], error)) return false;
  return true;
}

static bool search_all(Search *search, const char *folder, Error *error) {
  bool is_exclusive;
  if (!search_add_claim(search, text_of(folder), &is_exclusive, error)) return false;
  if (is_exclusive) return true;
  Subfolders subfolders;
  if (!search_with_lost(search, folder, error)) return false;
  if (!list_subfolders(search->finder, folder, &subfolders, error)) return false;
  return add_subfolders(search, subfolders.items, subfolders.count, error);
}

// A search takes all below a folder that stands for another, so it need not say which. But one that
// names what isn't there is damaged.
static bool check_redirection(Search *search, const char *folder, Error *error) {
  const char *target = folder;
  if (format_redirect(search->finder, &target, error) || error->fault == FAULT_USAGE) return true;
  return !error_is_fatal(error) && search_add(search, lone_path(folder), error);
}

// A folder that may not be listed is added as it is, so that opening it says what was not seen.
static bool search_beneath(Search *search, const char *root, Error *error) {
  if (search->takes_unfinished_saves && format_is_unfinished_save(search->finder->snapshot, root))
    return search_add(search, unfinished_save(root), error);
  Strings folders = {0};
  if (!glob_descendants(search->finder, root, &folders, error)) return false;
  for (size_t i = 0; i < folders.count; i++) {
    const char *folder = folders.items[i];
    bool is_exclusive;
    if (!search_add_claim(search, text_of(folder), &is_exclusive, error)) return false;
    if (!check_redirection(search, folder, error)) return false;
    if (is_exclusive || search_with_lost(search, folder, error)) continue;
    if (!error_is_denial(error)) return false;
    // Only the system may read this one, at the root of every volume.
    if (text_is(path_base(text_of(folder)), "lost+found")) continue;
    if (!search_add(search, lone_path(folder), error)) return false;
  }
  return search_add_lost_saves(search, &folders, error);
}

bool locate_in_folder(Finder *finder, const char *folder, FolderMeaning meaning,
                      FolderAnswer *answer, Error *error) {
  *answer = (FolderAnswer){0};
  bool is_deep = reaches_beneath(meaning);
  if (!is_deep && !format_redirect(finder, &folder, error)) return false;
  if (meaning == FOLDER_MEANS_ONE) return locate_one(finder, folder, answer, error);

  Search search = {.finder = finder, .skips_folders = true, .takes_auxiliary = is_deep};
  search.takes_unfinished_saves = meaning == FOLDER_MEANS_AUDIT;
  bool ok = is_deep ? search_beneath(&search, folder, error) : search_all(&search, folder, error);
  if (!ok || !search_finish(&search, error)) return false;
  answer->locations = search.found;
  return true;
}
