#include "remote/remote.h"

void remote_init(Remote *remote, Storage *storage) {
  client_init(&remote->client, storage->workers, &storage->permissions);
  segments_init(&remote->segments, &remote->client);
  web_store_init(&remote->http, "http://", &remote->segments);
  storage_add_store(storage, &remote->http.store);
  web_store_init(&remote->https, "https://", &remote->segments);
  storage_add_store(storage, &remote->https.store);
}

void remote_destroy(Remote *remote) {
  remote_destroy_files(&remote->http);
  client_destroy(&remote->client);
}
