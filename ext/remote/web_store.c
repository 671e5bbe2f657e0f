#include "remote/web_store.h"

#include "remote/url.h"

enum { PROBE_BYTES = 2 * REMOTE_BLOCK_BYTES };

static bool locate(RemoteStore *store, const StoredFile *file, Arena *arena, FileSource *source,
                   Error *error) {
  (void)store;
  Buffer url = {0};
  url_add_typed(&url, text_of(file->path));
  Text copy = {0};
  bool ok = buffer_ok(&url, error) && arena_text(arena, buffer_text(&url), &copy, error);
  buffer_free(&url);
  *source = (FileSource){.url = copy.data, .has_etag_as_version = true};
  return ok;
}

// A GET, since a presigned URL refuses HEAD, and some servers give it no length.
static FileStatus get_status(Store *store, Visit *visit, const char *path) {
  return remote_probe((RemoteStore *)store, visit, path, PROBE_BYTES);
}

static bool list(Store *store, Visit *visit, const char *folder, Arena *arena, Strings *names,
                 Error *error) {
  (void)store;
  (void)visit;
  (void)arena;
  (void)names;
  return fail(error, FAULT_UNREADABLE, "%s: a web server can't list a folder; name a file in it",
              url_shown(folder).text);
}

void web_store_init(RemoteStore *remote, const char *scheme, Segments *segments) {
  remote_store_init(remote, scheme, segments, locate);
  remote->store.status = get_status;
  remote->store.list = list;
  remote->store.expect_heads = remote_expect_probes;
}
