#include "write/replaced_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "format/open.h"
#include "io/local_store.h"
#include "source/locate.h"
#include "write/replaced.h"
#include "write/target.h"

typedef struct {
  Finder *finder;
  const WriteJob *job;
  const Strings *databases;
  NameIndex planned; // to the PathKind of each
  FolderTree *tree;
} Survey;

static bool index_names(Survey *survey, const Strings *names, PathKind kind, Error *error) {
  for (size_t i = 0; i < names->count; i++)
    if (!name_index_add(&survey->planned, survey->finder->arena, text_of(names->items[i]), kind,
                        error))
      return false;
  return true;
}

static bool would_be_lost(const char *name, Error *error) {
  return misuse(error, "it holds %s, which the copy would not. Move that, or write to another name",
                name);
}

static bool survey_folder(Survey *survey, const char *path, const char *name, Error *error);

// `path` is in a folder whose links have been resolved.
static bool survey_entry(Survey *survey, const char *path, const char *name, Error *error) {
  Finder *finder = survey->finder;
  FileStatus status = snapshot_status(finder->snapshot, path);
  const NameEntry *planned = name_index_find(&survey->planned, text_of(name));
  if (!planned || planned->value != status.kind) return would_be_lost(name, error);
  if (status.kind == PATH_FILE)
    return check_spares_databases(path, survey->databases, error) &&
           check_is_no_source(survey->job, status.identity, error) &&
           APPEND(finder->arena, survey->tree->files, name, error);
  const char *resolved = snapshot_resolve(finder->snapshot, path, error);
  if (!resolved) return false;
  if (strcmp(resolved, path) != 0) return misuse(error, "its %s is a link" CHOOSE_ANOTHER, name);
  return APPEND(finder->arena, survey->tree->folders, name, error) &&
         survey_folder(survey, path, name, error);
}

static bool survey_folder(Survey *survey, const char *path, const char *name, Error *error) {
  Finder *finder = survey->finder;
  if (identity_equal(snapshot_status(finder->snapshot, path).identity, local_status(".").identity))
    return misuse(error, "it is the current folder, or holds it" CHOOSE_ANOTHER);
  if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
    return fail_errno(error, errno, "replace it", path);
  Strings entries;
  if (!snapshot_list(finder->snapshot, text_of(path), &entries, error)) return false;
  for (size_t i = 0; i < entries.count; i++) {
    Text entry = text_of(entries.items[i]);
    const char *entry_path = path_join(finder->arena, text_of(path), entry, error);
    const char *entry_name = path_join(finder->arena, text_of(name), entry, error);
    if (!entry_path || !entry_name) return false;
    if (!survey_entry(survey, entry_path, entry_name, error)) return false;
  }
  return true;
}

static bool check_is_model(Finder *finder, const char *path, Error *error) {
  Locations found;
  Checkpoint *old = NULL;
  if (source_locate(finder, text_of(path), FOLDER_MEANS_ONE, &found, error))
    old = checkpoint_open(finder->snapshot, &found.items[0], error);
  if (old) {
    checkpoint_release(old);
    return true;
  }
  if (error_is_fatal(error) || error->fault == FAULT_CHANGED) return false;
  return misuse(error, "it is a folder that holds no model which opens" CHOOSE_ANOTHER);
}

static bool check_is_apart(Finder *finder, const char *target, const char *base, Error *error) {
  if (!base) return true;
  const char *resolved = snapshot_resolve(finder->snapshot, base, error);
  if (!resolved) return false;
  if (strcmp(target, resolved) == 0)
    return misuse(error, "the target is the base, which is never changed" CHOOSE_ANOTHER);
  if (path_is_within(text_of(target), text_of(resolved)))
    return misuse(error, "the target is inside the base, which is never changed" CHOOSE_ANOTHER);
  return true;
}

bool find_replaced_folder(Finder *finder, const WriteJob *job, const char *base,
                          const FolderTree *planned, const Strings *databases, OldFolder *old,
                          Error *error) {
  *old = (OldFolder){0};
  const char *target = resolve_target(finder, text_of(job->path), error);
  if (!target || !check_is_apart(finder, target, base, error)) return false;
  if (!check_spares_databases(target, databases, error)) return false;
  if (!check_is_no_part(finder, target, error)) return false;
  FileStatus status = snapshot_status(finder->snapshot, job->path);
  if (status.kind == PATH_DENIED)
    return fail_errno(error, status.system_error, "write it", job->path);
  if (status.kind == PATH_ABSENT) {
    Location namesake;
    if (!locate_path(finder, job->path, &namesake, error)) return false;
    return !namesake.name || misuse(error, "it is the prefix of a checkpoint" CHOOSE_ANOTHER);
  }
  if (status.kind != PATH_FOLDER)
    return misuse(error, "it is a file, and the copy is to be a folder" CHOOSE_ANOTHER);

  old->exists = true;
  const char *resolved = snapshot_resolve(finder->snapshot, job->path, error);
  if (!resolved || !check_is_apart(finder, resolved, base, error)) return false;
  Survey survey = {finder, job, databases, .tree = &old->tree};
  if (!index_names(&survey, &planned->files, PATH_FILE, error)) return false;
  if (!index_names(&survey, &planned->folders, PATH_FOLDER, error)) return false;
  if (!survey_folder(&survey, resolved, ".", error)) return false;
  return old->tree.files.count == 0 || check_is_model(finder, job->path, error);
}
