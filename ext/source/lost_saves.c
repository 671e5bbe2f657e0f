#include "source/lost_saves.h"

#include "source/step.h"

// The path with "#" for its step, which all the saves of a run share. Absent if it names no save.
static bool name_run(Arena *arena, Text path, Text *run, Error *error) {
  *run = (Text){0};
  Step step = step_in_name(path_base(path));
  if (!step.is_explicit) return true;
  Text before = text_head(path, (size_t)(step.digits.data - path.data));
  Text after = text_from(path, before.size + step.digits.size);
  const char *name = arena_printf(arena, error, "%.*s#%.*s", (int)before.size, before.data,
                                  (int)after.size, after.data);
  if (name) *run = text_of(name);
  return name != NULL;
}

typedef struct {
  NameIndex folders; // that have a checkpoint beneath them, or are one
  NameIndex runs;    // of those that are one, or hold one directly
} Found;

static bool note_found(Arena *arena, Found *found, Text path, Error *error) {
  enum { DEEPEST_IN_SAVE = 1 };
  for (int depth = 0; path.size > 0 && !name_index_find(&found->folders, path); depth++) {
    if (!name_index_add(&found->folders, arena, path, 0, error)) return false;
    Text run = {0};
    if (depth <= DEEPEST_IN_SAVE && !name_run(arena, path, &run, error)) return false;
    if (run.data && !name_index_add(&found->runs, arena, run, 0, error)) return false;
    path = path_folder(path);
  }
  return true;
}

static bool add_if_lost(Search *search, const Found *found, const char *path, Error *error) {
  Finder *finder = search->finder;
  if (name_index_find(&found->folders, text_of(path))) return true;
  Text run;
  if (!name_run(finder->arena, text_of(path), &run, error)) return false;
  if (!run.data || !name_index_find(&found->runs, run)) return true;
  if (snapshot_status(finder->snapshot, path).kind != PATH_FOLDER) return true;
  Strings names;
  if (!snapshot_list(finder->snapshot, text_of(path), &names, error)) return error_is_denial(error);
  // An empty folder is a save that has not begun.
  return names.count == 0 || search_add(search, lone_path(path), error);
}

bool search_add_lost_saves(Search *search, const Strings *paths, Error *error) {
  Found found = {0};
  for (size_t i = 0; i < search->found.count; i++)
    if (!note_found(search->finder->arena, &found, text_of(search->found.items[i].name), error))
      return false;
  for (size_t i = 0; i < paths->count; i++)
    if (!add_if_lost(search, &found, paths->items[i], error)) return false;
  return true;
}
