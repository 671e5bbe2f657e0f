// What all stores of URLs share: reading a version of a file by ranges. A service adds its
// `status` and `list`, and says where a file is.
#pragma once

#include "remote/segments.h"

typedef struct RemoteStore RemoteStore;

// Says where the file's bytes are. What it allocates in `arena` lasts while they are being read.
// Any thread may call it, under the client's lock, so it makes no requests.
typedef bool Locator(RemoteStore *store, const StoredFile *file, Arena *arena, FileSource *source,
                     Error *error);

// A service's store starts with one of these.
struct RemoteStore {
  Store store;
  Client *client;
  Segments *segments;
  Locator *locate;
};

// Sets all but `status` and `list`. `expect_heads` calls `status` for each path, so that should
// cost nothing once the folder has been listed.
void remote_store_init(RemoteStore *remote, const char *scheme, Segments *segments,
                       Locator *locate);

// Frees what all the stores have fetched. Every file has been closed.
void remote_destroy_files(RemoteStore *remote);

// The status of a file or a folder, with an identity that is made from its path.
FileStatus remote_status(PathKind kind, const char *path, uint64_t size);
// Of a path that couldn't be examined. It is absent if the error has ENOENT. The error is copied.
FileStatus remote_failure(Visit *visit, const Error *error);

// For a store that has no listing, and learns a status by reading the file's first `size` bytes.
FileStatus remote_probe(RemoteStore *remote, Visit *visit, const char *path, uint64_t size);
// Lets such probes go side by side.
void remote_expect_probes(Store *store, Visit *visit, const Strings *paths, uint64_t size);
