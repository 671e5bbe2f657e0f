// Who may read and write a file, so that its replacement can be just as private.
#pragma once

#include <sys/types.h>

#include "base/arena.h"

typedef struct {
  uid_t owner;
  gid_t group;
  mode_t mode;
  Text acl; // Linux's access control list, as it stores it; empty if there is none
} FileAccess;

// The access that all of these files give. There must be at least one.
bool access_in_common(const Strings *paths, Arena *arena, FileAccess *access, Error *error);
// Gives an open file that access or, where we may not hand it to that group, less.
bool access_apply(const FileAccess *access, int descriptor, const char *label, Error *error);
// The same, for a file or a folder of ours that is not open.
bool access_apply_at(const FileAccess *access, const char *path, const char *label, Error *error);
