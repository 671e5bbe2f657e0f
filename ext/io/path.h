// Paths as text. Nothing here looks at a file.
#pragma once

#include "base/arena.h"

Text path_base(Text path);
// "." for a bare name.
Text path_folder(Text path);
const char *path_join(Arena *arena, Text folder, Text name, Error *error);
const char *path_with(Arena *arena, Text stem, const char *suffix, Error *error);
// Expands `~/`, and drops `./`, doubled slashes and a trailing one.
const char *path_clean(Arena *arena, Text path, Error *error);
// Whether a path that a file gives is relative, and never climbs with `..`.
bool path_stays_inside(Text path);
// Whether `path` is `folder` or lies below it. Both must be spelt alike.
bool path_is_within(Text path, Text folder);
// Takes "-00001-of-00004" off the end. The first number may be question marks, as in a state file.
bool path_drop_shard(Text *path, uint64_t *count);
