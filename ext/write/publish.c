#include "write/publish.h"

#include "io/folder_lock.h"
#include "write/neighbours.h"
#include "write/replaced.h"

// It looks at the folder as it is now, and not as the statement first saw it. `overwrite` is
// advised last, once nothing else stands against it.
static bool make_way(const Export *export, const WriteJob *job, bool overwrites, Error *error) {
  if (!snapshot_vouch(export->catalog->snapshot, true, error)) return false;
  Snapshot now = snapshot_new(export->catalog->snapshot->storage);
  Finder finder = {.snapshot = &now, .arena = job->arena};
  Strings replaced;
  bool ok = find_replaced(&finder, job, &export->databases, &replaced, error) &&
            check_neighbours(&finder, job, error);
  snapshot_free(&now);
  if (!ok) return false;
  if (replaced.count && !overwrites) return misuse(error, EXISTS_ALREADY);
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

bool publish(Export *export, WriteJob *job, bool overwrites, unsigned withheld, Error *error) {
  Publication publication = {
      .workers = job->holder->workers, .arena = job->arena, .withheld = withheld};
  job->publication = &publication;
  bool ok = with_way_made(export, job, overwrites, false, error);
  ok = ok && job->writer->write(job, error);
  ok = ok && publication_sync(&publication, error);
  ok = ok && with_way_made(export, job, overwrites, true, error);
  publication_end(&publication);
  job->publication = NULL;
  return ok;
}

bool check_is_permitted(const Export *export, const char *path, Error *error) {
  const Permissions *permissions = &export->catalog->snapshot->storage->permissions;
  return permissions_allow_writing(permissions, path, error);
}

bool parse_options(const Export *export, const Json **options, Error *error) {
  *options = NULL;
  if (!export->options.data) return true;
  *options = json_parse(export->options, export->arena, error);
  if (!*options) return fail_within(error, "the options");
  return json_is(*options, JSON_OBJECT) ||
         misuse(error, "the options must be a JSON object, such as '{\"overwrite\": true}'");
}
