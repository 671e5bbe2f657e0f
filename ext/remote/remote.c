#include "remote/remote.h"

void remote_init(Remote *remote, Storage *storage) {
  client_init(&remote->client, storage->workers, &storage->permissions);
  segments_init(&remote->segments, &remote->client);
  web_store_init(&remote->http, "http://", &remote->segments, &storage->url_secrets);
  storage_add_store(storage, &remote->http.remote.store);
  web_store_init(&remote->https, "https://", &remote->segments, &storage->url_secrets);
  storage_add_store(storage, &remote->https.remote.store);
  hub_store_init(&remote->hub, &remote->segments);
  storage_add_store(storage, &remote->hub.remote.store);
  bucket_store_init(&remote->s3, CLOUD_AWS, &remote->segments);
  storage_add_store(storage, &remote->s3.remote.store);
  bucket_store_init(&remote->gcs, CLOUD_GOOGLE, &remote->segments);
  storage_add_store(storage, &remote->gcs.remote.store);
}

void remote_destroy(Remote *remote) {
  remote_destroy_files(&remote->http.remote);
  hub_store_destroy(&remote->hub);
  bucket_store_destroy(&remote->s3);
  bucket_store_destroy(&remote->gcs);
  client_destroy(&remote->client);
}
