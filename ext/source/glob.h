// Expanding `*`, `?`, `[...]` and `**`. libc's glob has no `**`, and knows nothing of prefixes.
#pragma once

#include "model/format.h"

#define GLOB_MARKS "*?["

static inline bool is_glob(const char *path) { return strpbrk(path, GLOB_MARKS); }

// A part of the pattern that exists as it is spelt is taken literally. The last part may also match
// a prefix that names a checkpoint. `**` goes no deeper than a folder that is all one checkpoint's.
bool glob_expand(Finder *finder, const char *pattern, Strings *paths, Error *error);
// Adds the folder, and those that `**` reaches from it.
bool glob_descendants(Finder *finder, const char *root, Strings *folders, Error *error);
