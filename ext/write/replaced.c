#include "write/replaced.h"

#include "format/open.h"
#include "format/registry.h"
#include "format/shard_index.h"
#include "source/locate.h"
#include "write/target.h"

// A database may be an empty file so far, and its journals may not exist yet.
bool belongs_to_database(const char *resolved, const Strings *databases) {
  static const char *const endings[] = {"", "-journal", "-wal", "-shm", NULL};
  for (size_t i = 0; i < databases->count; i++) {
    Text ending = text_of(resolved);
    if (text_take(&ending, databases->items[i]) && text_is_any(ending, endings)) return true;
  }
  return false;
}

bool check_spares_databases(const char *resolved, const Strings *databases, Error *error) {
  return !belongs_to_database(resolved, databases) ||
         misuse(error, "it belongs to a database that is open" CHOOSE_ANOTHER);
}

// "model-00001-of-00002.fp16.safetensors", or "part_1-of-2".
static bool is_named_as_one_of_several(Text name) {
  for (const char *mark = name.data; (mark = strstr(mark, "-of-")); mark++) {
    Text rest = text_of(mark + strlen("-of-"));
    uint64_t count;
    bool follows_number = mark > name.data && is_digit(mark[-1]);
    if (follows_number && text_take_number(&rest, &count) && count > 1) return true;
  }
  return false;
}

bool check_is_no_part(Finder *finder, const char *path, Error *error) {
  Location whole;
  if (!format_claim(finder, text_of(path), &whole, error)) return false;
  if (whole.name && strcmp(whole.name, path) != 0)
    return misuse(error, "it is a part of the checkpoint '%s'" CHOOSE_ANOTHER,
                  path_base(text_of(whole.name)).data);
  bool exists = snapshot_status(finder->snapshot, path).kind != PATH_ABSENT;
  if (exists && is_named_as_one_of_several(path_base(text_of(path))))
    return misuse(error, "it is one shard of several" CHOOSE_ANOTHER);
  return true;
}

static bool in_the_way(const char *path, Error *error) {
  return misuse(error,
                "%s is in the way, and is no part of a checkpoint that can be replaced. Move it, "
                "or write to another name",
                path);
}

// Pickled settings open as a checkpoint too, and an index or a model may lead to other files.
static bool is_replaceable(const Checkpoint *old, const Location *location) {
  bool holds_weights = old->tensors.count || old->format->writer;
  return holds_weights && (location->format || old->files.count == 1);
}

static bool is_unlisted_shard(const Checkpoint *checkpoint, const File *file) {
  for (size_t i = 0; i < checkpoint->flaws.count; i++)
    if (checkpoint->flaws.items[i]->shard == file) return true;
  return false;
}

static bool add_files(Arena *arena, const Checkpoint *old, Strings *paths, Error *error) {
  for (size_t i = 0; i < old->files.count; i++) {
    const File *file = old->files.items[i];
    if (!file_is_regular(file) || is_unlisted_shard(old, file)) continue;
    const char *path = path_with(arena, text_of(file->path), "", error);
    if (!path || !APPEND(arena, *paths, path, error)) return false;
  }
  return true;
}

// A name proves nothing: a data set's shards are named as a V1 checkpoint's are. So only what
// opens as a checkpoint is one.
static bool list_old_files(Finder *finder, const char *path, Strings *paths, Error *error) {
  Location location;
  if (!locate_path(finder, path, &location, error)) return false;
  if (!location.name || strcmp(location.name, path) != 0) return true;
  // An empty file, as mkstemp leaves one, has nothing to lose.
  FileStatus first = snapshot_status(finder->snapshot, location.path);
  if (!location.format && first.kind == PATH_FILE && first.size == 0)
    return APPEND(finder->arena, *paths, path, error);

  Checkpoint *old = checkpoint_open(finder->snapshot, &location, error);
  if (!old) {
    if (error_is_fatal(error) || error->fault == FAULT_CHANGED) return false;
    // An index that stayed would be taken for the new checkpoint's.
    return first.kind == PATH_ABSENT || in_the_way(location.path, error);
  }
  bool ok = !is_replaceable(old, &location) || add_files(finder->arena, old, paths, error);
  checkpoint_release(old);
  return ok;
}

// Whether it is named as the job names its own shards.
static bool is_shard_of(const WriteJob *job, const char *path) {
  Text own = text_of(job->path), other = text_of(path);
  uint64_t n_shards;
  text_drop(&own, job->writer->suffix);
  return text_drop(&other, job->writer->suffix) && path_drop_shard(&other, &n_shards) &&
         text_equal(own, other);
}

// An index may name any file, so only those that are named as its shards go with it.
static bool list_old_shards(Finder *finder, const WriteJob *job, Strings *paths, Error *error) {
  if (snapshot_status(finder->snapshot, job->index).kind != PATH_FILE) return true;
  Strings shards = {0};
  if (!shard_index_format.index->list_shards(finder, job->index, &shards, error))
    return !error_is_fatal(error) && in_the_way(job->index, error);
  if (!APPEND(finder->arena, *paths, job->index, error)) return false;
  for (size_t i = 0; i < shards.count; i++) {
    const char *shard = shards.items[i];
    bool is_there = snapshot_status(finder->snapshot, shard).kind == PATH_FILE;
    if (is_there && is_shard_of(job, shard) && !APPEND(finder->arena, *paths, shard, error))
      return false;
  }
  return true;
}

static bool add_old_companion(Finder *finder, const WriteJob *job, Strings *paths, Error *error) {
  if (!job->companion || paths->count == 0) return true;
  return snapshot_status(finder->snapshot, job->companion).kind != PATH_FILE ||
         APPEND(finder->arena, *paths, job->companion, error);
}

// The path must be free, once the old files are gone.
static bool check_is_free(Finder *finder, const char *path, const NameIndex *replaced,
                          Error *error) {
  FileStatus status = snapshot_status(finder->snapshot, path);
  if (status.kind == PATH_DENIED) return fail_errno(error, status.system_error, "write it", path);
  if (status.kind == PATH_ABSENT || name_index_find(replaced, text_of(path))) return true;
  return in_the_way(path, error);
}

static bool check_all_are_free(Finder *finder, const WriteJob *job, const Strings *replaced,
                               Error *error) {
  NameIndex gone = {0};
  for (size_t i = 0; i < replaced->count; i++)
    if (!name_index_add(&gone, finder->arena, text_of(replaced->items[i]), i, error)) return false;
  // The bare path too, or the new checkpoint's name would mean two things.
  if (!check_is_free(finder, job->path, &gone, error)) return false;
  for (size_t i = 0; i < job->files.count; i++)
    if (!check_is_free(finder, job->files.items[i], &gone, error)) return false;
  return true;
}

bool check_is_no_source(const WriteJob *job, FileIdentity identity, Error *error) {
  for (size_t i = 0; i < job->n_sources; i++)
    if (checkpoint_has_file(job->sources[i], identity))
      return misuse(error, "the target is one of the sources" CHOOSE_ANOTHER);
  return true;
}

bool find_replaced(Finder *finder, const WriteJob *job, const Strings *databases, Strings *replaced,
                   Error *error) {
  *replaced = (Strings){0};
  if (snapshot_status(finder->snapshot, job->path).kind == PATH_FOLDER)
    return misuse(error, "it is a folder; give a name in it, such as '%s/model'", job->path);
  const char *resolved = resolve_target(finder, text_of(job->path), error);
  if (!resolved || !check_spares_databases(resolved, databases, error)) return false;
  // A link may lead into a checkpoint's folder, or out of it.
  if (!check_is_no_part(finder, job->path, error)) return false;
  if (!check_is_no_part(finder, resolved, error)) return false;
  if (job->index && !list_old_shards(finder, job, replaced, error)) return false;
  if (!list_old_files(finder, job->path, replaced, error)) return false;
  if (!add_old_companion(finder, job, replaced, error)) return false;
  if (!check_all_are_free(finder, job, replaced, error)) return false;
  for (size_t i = 0; i < replaced->count; i++) {
    FileStatus status = snapshot_status(finder->snapshot, replaced->items[i]);
    if (!check_is_no_source(job, status.identity, error)) return false;
  }
  return true;
}
