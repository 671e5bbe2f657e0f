// Paths as text. Nothing here looks at a file.
//
// A path may be a URL, with no password or query (see url_secrets.h). No call here makes a URL of a
// local path or a local path of a URL, or leaves a URL's root.
#pragma once

#include "io/url.h"

Text path_base(Text path);
// "." for a bare name. The root of a URL is its own folder, as "/" is.
Text path_folder(Text path);
// `name` is a file's own, or a relative path. In a web URL it is escaped.
const char *path_join(Arena *arena, Text folder, Text name, Error *error);
const char *path_with(Arena *arena, Text stem, const char *suffix, Error *error);
// Expands `~/`, and drops `./`, doubled slashes and a trailing one. A URL's scheme gets small
// letters, and it keeps doubled slashes, which mean something to a web server or a bucket.
const char *path_clean(Arena *arena, Text path, Error *error);
// Whether a path that a file gives is relative, is no URL, and never climbs with `..`.
bool path_stays_inside(Text path);
// Whether `path` is `folder` or lies below it. Both must be spelt alike.
bool path_is_within(Text path, Text folder);
// Takes "-00001-of-00004" off the end. The first number may be question marks, as in a state file.
bool path_drop_shard(Text *path, uint64_t *count);
// Takes off an ending such as ".tmp" or ".part", which marks a file that is still being written.
bool path_drop_temporary(Text *path);
