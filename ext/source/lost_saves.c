#include "source/lost_saves.h"

#include "source/step.h"

// The path with "#" for its step, which all the saves of a run share. Absent if it names no save.
static bool name_run(const Runs *runs, Text path, Text *run, Error *error) {
  *run = (Text){0};
  Step step = step_in_name(path_base(path));
  bool is_save = runs->takes_any_number ? step_is_known(step) : step.is_explicit;
  if (!is_save) return true;
  Text before = text_head(path, (size_t)(step.digits.data - path.data));
  Text after = text_from(path, before.size + step.digits.size);
  const char *name = arena_printf(runs->finder->arena, error, "%.*s#%.*s", (int)before.size,
                                  before.data, (int)after.size, after.data);
  if (name) *run = text_of(name);
  return name != NULL;
}

bool runs_add_save(Runs *runs, Text path, Error *error) {
  Text run;
  if (!name_run(runs, path, &run, error)) return false;
  if (!run.data || name_index_find(&runs->names, run)) return true;
  return name_index_add(&runs->names, runs->finder->arena, run, 0, error);
}

bool runs_find_if_lost(const Runs *runs, const char *path, bool *is_lost, Error *error) {
  Snapshot *snapshot = runs->finder->snapshot;
  *is_lost = false;
  Text run;
  if (!name_run(runs, text_of(path), &run, error)) return false;
  if (!run.data || !name_index_find(&runs->names, run)) return true;
  if (snapshot_status(snapshot, path).kind != PATH_FOLDER) return true;
  Strings names;
  bool is_listed = snapshot_list(snapshot, text_of(path), &names, error);
  if (!is_listed && !error_is_denial(error)) return false;
  // An empty folder is a save that has not begun.
  *is_lost = !is_listed || names.count > 0;
  return true;
}

typedef struct {
  NameIndex folders; // that have a checkpoint beneath them, or are one
  Runs runs;         // of those that are one, or hold one directly
} Found;

static bool note_found(Arena *arena, Found *found, Text path, Error *error) {
  enum { DEEPEST_IN_SAVE = 1 };
  for (int depth = 0; path.size > 0 && !name_index_find(&found->folders, path); depth++) {
    if (!name_index_add(&found->folders, arena, path, 0, error)) return false;
    if (depth <= DEEPEST_IN_SAVE && !runs_add_save(&found->runs, path, error)) return false;
    path = path_folder(path);
  }
  return true;
}

bool search_add_lost_saves(Search *search, const Strings *paths, Error *error) {
  Found found = {.runs = {.finder = search->finder}};
  for (size_t i = 0; i < search->found.count; i++)
    if (!note_found(search->finder->arena, &found, text_of(search->found.items[i].name), error))
      return false;
  for (size_t i = 0; i < paths->count; i++) {
    const char *path = paths->items[i];
    if (name_index_find(&found.folders, text_of(path))) continue;
    bool is_lost;
    if (!runs_find_if_lost(&found.runs, path, &is_lost, error)) return false;
    if (is_lost && !search_add(search, lone_path(path), error)) return false;
  }
  return true;
}
