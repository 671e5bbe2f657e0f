#include "write/neighbours.h"

#include "format/registry.h"
#include "format/shard_index.h"
#include "format/tensorflow/state_file.h"
#include "source/locate.h"
#include "write/target.h"

static bool check_indexes_in(Finder *finder, Text folder, const char *target, const WriteJob *job,
                             Error *error) {
  Strings names;
  if (!snapshot_list(finder->snapshot, folder, &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    if (!format_of_index(text_of(names.items[i]))) continue;
    const char *index = path_join(finder->arena, folder, text_of(names.items[i]), error);
    if (!index) return false;
    if (text_is(text_of(job->index), index)) continue; // it gives way to the new one
    if (!shard_index_check_beside(finder->snapshot, index, target, job, error)) return false;
  }
  return true;
}

static bool check_indexes(Finder *finder, const WriteJob *job, Error *error) {
  enum { FOLDERS_ABOVE = 2 };
  if (!check_indexes_in(finder, path_folder(text_of(job->path)), job->path, job, error))
    return false;
  if (snapshot_status(finder->snapshot, job->path).kind != PATH_FILE) return true;
  // An index may keep its shards in a subfolder.
  const char *target = resolve_target(finder, text_of(job->path), error);
  if (!target) return false;
  Text folder = path_folder(text_of(target));
  for (int i = 0; i < FOLDERS_ABOVE; i++) {
    folder = path_folder(folder);
    if (!check_indexes_in(finder, folder, target, job, error)) return error_is_denial(error);
  }
  return true;
}

// TensorFlow takes the recorded path as it stands, wherever that leads.
static bool leads_to_target(Finder *finder, Text target, Text latest, bool *leads, Error *error) {
  Text folder = path_folder(target);
  const char *own = path_with(finder->arena, folder, "", error);
  const char *recorded = text_starts(latest, "/")
                             ? path_with(finder->arena, path_folder(latest), "", error)
                             : path_join(finder->arena, folder, path_folder(latest), error);
  if (!own || !recorded) return false;
  *leads = text_equal(path_base(latest), path_base(target)) &&
           identity_equal(snapshot_status(finder->snapshot, own).identity,
                          snapshot_status(finder->snapshot, recorded).identity);
  return true;
}

static bool has_other_checkpoints(Finder *finder, Text target, bool *has_others, Error *error) {
  const char *folder = path_with(finder->arena, path_folder(target), "", error);
  Search search = {.finder = finder};
  if (!folder || !search_folder(&search, folder, error)) return false;
  *has_others = false;
  for (size_t i = 0; i < search.found.count; i++)
    *has_others |= !text_is(target, search.found.items[i].name);
  return true;
}

// A run's state file is no concern of a checkpoint that is merely put beside the run. It is if it
// names the target, or if the target will be all that the folder holds.
static bool check_state_file(Finder *finder, const WriteJob *job, Error *error) {
  Text target = text_of(job->path);
  const char *path = path_join(finder->arena, path_folder(target), TEXT(STATE_FILE_NAME), error);
  if (!path) return false;
  Text latest;
  if (!state_file_read(finder->snapshot, path, finder->arena, &latest, error))
    return !error_is_fatal(error);
  if (!latest.data) return true;

  bool leads;
  if (!leads_to_target(finder, target, latest, &leads, error)) return false;
  if (leads) return true;
  Text prefix = state_file_base(latest);
  uint64_t n_shards;
  path_drop_shard(&prefix, &n_shards);
  if (!text_equal(prefix, path_base(target))) {
    bool has_others;
    if (!has_other_checkpoints(finder, target, &has_others, error)) return false;
    if (has_others) return true;
  }
  return misuse(error,
                "the state file %s names '%s' as the latest, so a restore from this folder would "
                "miss the new checkpoint. Correct or delete it, or write to another folder",
                path, shown(latest).text);
}

bool check_neighbours(Finder *finder, const WriteJob *job, Error *error) {
  const Writer *writer = job->writer;
  if (writer->check_beside && !writer->check_beside(finder->snapshot, job, error)) return false;
  return check_indexes(finder, job, error) && check_state_file(finder, job, error);
}
