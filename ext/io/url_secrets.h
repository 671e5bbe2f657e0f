// The passwords and queries of the web URLs that a connection has been given.
//
// Paths are shown in errors, in `file` and in refs, so they hold neither. A tag stands in their
// place, since a query may also be all that tells two files apart:
//
//   https://me:word@host/m.gguf?signature=x   becomes   https://~1f0c94e2a7b3@host/m.gguf
//
// A tag says nothing of the secret, and means something only on its own connection and host.
#pragma once

#include <pthread.h>

#include "base/name_index.h"
#include "io/url.h"

typedef struct {
  pthread_mutex_t lock; // any thread may reveal
  Arena arena;
  NameIndex by_secret, by_root; // to places in `secrets`
  LIST(struct UrlSecret) secrets;
} UrlSecrets;

void url_secrets_init(UrlSecrets *secrets);
void url_secrets_destroy(UrlSecrets *secrets);

// The path for a URL that was given in SQL. It fails if no request could be made of it.
const char *url_secrets_hide(UrlSecrets *secrets, Arena *arena, Text url, Error *error);
// The URL that a web path stands for, with its password and query, and with no byte that a request
// can't hold. It fails for a tag that this connection has not given.
const char *url_secrets_reveal(UrlSecrets *secrets, Arena *arena, const char *path, Error *error);
