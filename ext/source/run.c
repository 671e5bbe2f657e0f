#include "source/run.h"

#include "format/registry.h"
#include "source/lost_saves.h"
#include "source/own.h"

static bool list_folders_in(Finder *finder, const char *folder, Strings *folders, Error *error) {
  Strings paths;
  if (!list_searchable(finder, folder, &paths, error)) return false;
  *folders = (Strings){0};
  for (size_t i = 0; i < paths.count; i++) {
    if (snapshot_status(finder->snapshot, paths.items[i]).kind != PATH_FOLDER) continue;
    if (!APPEND(finder->arena, *folders, paths.items[i], error)) return false;
  }
  return true;
}

static bool add_items(Finder *finder, const char *folder, Locations *items, Error *error) {
  Strings folders;
  if (!list_folders_in(finder, folder, &folders, error)) return false;
  for (size_t i = 0; i < folders.count; i++) {
    Location item;
    if (!locate_path(finder, folders.items[i], &item, error)) return false;
    if (!item.name || !item.format->is_item) continue;
    if (!APPEND(finder->arena, *items, item, error)) return false;
  }
  return true;
}

static bool look_inside(Finder *finder, Subfolder *subfolder, Error *error) {
  const char *folder = subfolder->path;
  // One that doesn't lead to the folder that it stands for is not one checkpoint.
  if (!format_redirect(finder, &folder, error))
    return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
  Locations own;
  bool are_weights;
  if (!own_checkpoints(finder, folder, true, &own, error)) return false;
  if (!any_are_weights(finder, &own, &are_weights, error)) return false;
  if (are_weights && own.count == 1) subfolder->inside = own;
  if (are_weights || !step_is_known(subfolder->step)) return true;
  return add_items(finder, folder, &subfolder->inside, error);
}

// The name on either side of its step.
static void split_at_step(const Subfolder *subfolder, Text *before, Text *after) {
  Text digits = subfolder->step.digits;
  *before = (Text){subfolder->path, (size_t)(digits.data - subfolder->path)};
  *after = text_of(digits.data + digits.size);
}

static bool differ_only_in_step(const Subfolder *a, const Subfolder *b) {
  if (!step_is_known(a->step) || !step_is_known(b->step)) return false;
  Text before_a, after_a, before_b, after_b;
  split_at_step(a, &before_a, &after_a);
  split_at_step(b, &before_b, &after_b);
  return text_equal(before_a, before_b) && text_equal(after_a, after_b);
}

static bool keep_checkpoints(Finder *finder, Subfolders *subfolders, Error *error) {
  Runs runs = {.finder = finder, .takes_any_number = true};
  for (size_t i = 0; i < subfolders->count; i++) {
    const Subfolder *save = &subfolders->items[i];
    if (save->inside.count && !runs_add_save(&runs, text_of(save->path), error)) return false;
  }
  size_t n_kept = 0;
  for (size_t i = 0; i < subfolders->count; i++) {
    Subfolder subfolder = subfolders->items[i];
    bool is_lost = false;
    if (subfolder.inside.count == 0 && !runs_find_if_lost(&runs, subfolder.path, &is_lost, error))
      return false;
    if (is_lost && !APPEND(finder->arena, subfolder.inside, lone_path(subfolder.path), error))
      return false;
    if (subfolder.inside.count) subfolders->items[n_kept++] = subfolder;
  }
  subfolders->count = n_kept;
  return true;
}

bool list_subfolders(Finder *finder, const char *folder, Subfolders *subfolders, Error *error) {
  *subfolders = (Subfolders){0};
  Strings folders;
  if (!list_folders_in(finder, folder, &folders, error)) return false;
  for (size_t i = 0; i < folders.count; i++) {
    const char *path = folders.items[i];
    Subfolder subfolder = {path, step_in_name(path_base(text_of(path))), {0}};
    if (!look_inside(finder, &subfolder, error) && !error_is_denial(error)) return false;
    if (!APPEND(finder->arena, *subfolders, subfolder, error)) return false;
  }
  return keep_checkpoints(finder, subfolders, error);
}

const Subfolder *latest_of_run(const Subfolders *subfolders) {
  const Subfolder *latest = NULL;
  bool is_tied = false;
  for (size_t i = 0; i < subfolders->count; i++) {
    const Subfolder *save = &subfolders->items[i];
    if (!differ_only_in_step(save, &subfolders->items[0])) return NULL;
    if (latest && save->step.number < latest->step.number) continue;
    is_tied = latest && save->step.number == latest->step.number;
    latest = save;
  }
  return is_tied ? NULL : latest;
}
