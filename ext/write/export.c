#include "write/export.h"

#include "io/folder_lock.h"
#include "write/items.h"
#include "write/neighbours.h"
#include "write/replaced.h"
#include "write/target.h"

typedef struct {
  Text format;
  bool overwrites;
  const Json *metadata;
} Options;

// The options borrow from `object`, which may be NULL.
static bool read_options(const Json *object, Options *options, Error *error) {
  if (object && !json_is(object, JSON_OBJECT))
    return misuse(error, "the options must be a JSON object, such as '{\"overwrite\": true}'");
  for (const Json *value = json_first(object); value; value = value->next) {
    if (text_is(value->key, "format") && json_is(value, JSON_STRING))
      options->format = json_text(value);
    else if (text_is(value->key, "metadata") && json_is(value, JSON_OBJECT))
      options->metadata = value;
    else if (!text_is(value->key, "overwrite") || !json_read_flag(value, &options->overwrites))
      return misuse(error,
                    "the option '%s' is unknown, or has the wrong type: there are format (text), "
                    "overwrite (true or false) and metadata (an object)",
                    shown(value->key).text);
  }
  return true;
}

// It looks at the folder as it is now, and not as the statement first saw it. `overwrite` is
// advised last, once nothing else stands against it.
static bool make_way(const Export *export, const WriteJob *job, bool overwrites, Error *error) {
  Snapshot now = snapshot_new(export->catalog->snapshot->storage);
  Finder finder = {.snapshot = &now, .arena = job->arena};
  Strings replaced;
  bool ok = find_replaced(&finder, job, &export->databases, &replaced, error) &&
            check_neighbours(&finder, job, error);
  snapshot_free(&now);
  if (!ok) return false;
  if (replaced.count && !overwrites)
    return misuse(error, "it exists already; the option '{\"overwrite\": true}' replaces it");
  return publication_replace(job->publication, replaced, error);
}

// Writers share a folder, and hold its lock only to look at it and to swap files. The first look
// spares a long write that could not be kept, and the second sees what has happened since.
static bool with_way_made(Export *export, const WriteJob *job, bool overwrites, bool commits,
                          Error *error) {
  const char *path = path_with(job->arena, path_folder(text_of(job->path)), "", error);
  int folder = path ? folder_lock(job->publication->workers, path, error) : -1;
  if (folder < 0) return false;
  bool ok = make_way(export, job, overwrites, error);
  if (ok && commits) ok = publication_commit(job->publication, folder, &export->changes, error);
  folder_unlock(folder);
  return ok;
}

static bool publish(Export *export, WriteJob *job, bool overwrites, Error *error) {
  Publication publication = {.workers = job->holder->workers, .arena = job->arena};
  job->publication = &publication;
  bool ok = with_way_made(export, job, overwrites, false, error);
  ok = ok && job->writer->write(job, error);
  ok = ok && publication_sync(&publication, error);
  ok = ok && with_way_made(export, job, overwrites, true, error);
  publication_end(&publication);
  job->publication = NULL;
  return ok;
}

static bool check_is_permitted(const Permissions *permissions, const char *path, Error *error) {
  if (permissions->forbids_writing)
    return misuse(error, "this connection is restricted, and may not write");
  return permissions_reach(permissions, path) == REACH_INSIDE ||
         fail_errno(error, ERRNO_RESTRICTED, "write it", path);
}

static bool export_with(Export *export, const Json *parsed_options, Error *error) {
  Options options = {0};
  if (!read_options(parsed_options, &options, error)) return false;
  WriteJob job = {.path = export->name, .metadata = options.metadata, .arena = export->arena};
  job.writer = target_writer(text_of(job.path), options.format, error);
  if (!job.writer) return false;
  if (job.metadata && !job.writer->takes_metadata)
    return misuse(error, "%s has no place for metadata", job.writer->option);

  job.holder = checkpoint_new(export->catalog->snapshot, job.path, error);
  if (!job.holder) return false;
  bool ok = read_items(export->catalog, export->tensors, &job, error) &&
            publish(export, &job, options.overwrites, error);
  checkpoint_release(job.holder);
  return ok;
}

static bool export_named(Export *export, Error *error) {
  if (!check_is_permitted(&export->catalog->snapshot->storage->permissions, export->name, error))
    return false;
  Json *options = NULL;
  if (export->options.data) {
    options = json_parse(export->options, export->arena, error);
    if (!options) return fail_within(error, "the options");
  }
  return export_with(export, options, error);
}

bool export_checkpoint(Export *export, Error *error) {
  export->name = target_path(export->arena, export->path, error);
  if (export->name && export_named(export, error)) return true;
  error_blame(error, export->name ? export->name : shown(export->path).text, (Text){0});
  return false;
}
