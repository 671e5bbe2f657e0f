#include "remote/web_store.h"

enum { PROBE_BYTES = 2 * REMOTE_BLOCK_BYTES };

static bool locate(RemoteStore *store, const StoredFile *file, Arena *arena, FileSource *source,
                   Error *error) {
  const char *url = url_secrets_reveal(((WebStore *)store)->secrets, arena, file->path, error);
  *source = (FileSource){.url = url, .has_etag_as_version = true};
  return url;
}

// A GET, since a presigned URL refuses HEAD, and some servers give it no length.
static FileStatus get_status(Store *store, Visit *visit, const char *path) {
  return remote_probe((RemoteStore *)store, visit, path, PROBE_BYTES);
}

void web_store_init(WebStore *web, const char *scheme, Segments *segments, UrlSecrets *secrets) {
  web->secrets = secrets;
  RemoteStore *remote = &web->remote;
  remote_store_init(remote, scheme, segments, locate);
  remote->store.status = get_status;
  remote->store.expect_heads = remote_expect_probes;
}
