// Expanding `*`, `?`, `[...]` and `**`. libc's glob has no `**`, and knows nothing of prefixes.
#pragma once

#include "io/snapshot.h"

static inline bool is_glob(const char *path) { return strpbrk(path, "*?["); }

// A part of the pattern that exists as it is spelt is taken literally. The last part may also
// match a V2 checkpoint's prefix.
bool glob_expand(Snapshot *snapshot, Arena *arena, const char *pattern, Strings *paths,
                 Error *error);
