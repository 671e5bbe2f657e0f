// Expanding `*`, `?`, `[...]` and `**`. libc's glob has no `**`, and knows nothing of prefixes.
#pragma once

#include "model/format.h"

static inline bool is_glob(const char *path) { return strpbrk(path, "*?["); }

// A part of the pattern that exists as it is spelt is taken literally. The last part may also match
// a prefix that names a checkpoint. `**` goes no deeper than a folder that is all one checkpoint's.
bool glob_expand(Finder *finder, const char *pattern, Strings *paths, Error *error);
