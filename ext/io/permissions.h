// What a connection may do with files. It can be narrowed, and never widened.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

// All zeros allows everything.
typedef struct {
  Arena arena;
  bool is_confined; // to `folders`
  Strings folders;  // with their links resolved; or URLs
  bool forbids_writing, forbids_remote;
} Permissions;

// Keeps only what `json`, as tensors_restrict takes it, allows too. On failure nothing changes.
bool permissions_narrow(Permissions *permissions, Text json, Error *error);
// In the same JSON.
bool permissions_describe(const Permissions *permissions, Buffer *out, Error *error);
void permissions_free(Permissions *permissions);

typedef enum {
  REACH_OUTSIDE,
  REACH_ABOVE, // a folder on the way to an allowed one: it may be passed through, but not listed
  REACH_INSIDE,
} Reach;

// Where a local path leads once its links are resolved, whether or not anything is there.
Reach permissions_reach(const Permissions *permissions, const char *path);
bool permissions_allow_writing(const Permissions *permissions, const char *path, Error *error);
// A connection that is confined reads only the URLs that lie in one of its `folders`.
bool permissions_allow_url(const Permissions *permissions, const char *url);
