// Paths as text, and folders' contents. Symbolic links are followed, never resolved.
#pragma once

#include "base/arena.h"

typedef enum { PATH_ABSENT, PATH_FILE, PATH_FOLDER, PATH_OTHER, PATH_DENIED } PathKind;

// PATH_OTHER is a pipe, a device or a broken link. PATH_DENIED may not be examined.
PathKind path_kind(const char *path);
PathKind path_kind_of(Text stem, const char *suffix);
Text path_base(Text path);
// "." for a bare name.
Text path_folder(Text path);
const char *path_join(Arena *arena, Text folder, Text name, Error *error);
const char *path_with(Arena *arena, Text stem, const char *suffix, Error *error);
// Expands `~/`, and drops `./`, doubled slashes and a trailing one.
const char *path_clean(Arena *arena, Text path, Error *error);
// Whether a path that a file gives is relative, and never climbs with `..`.
bool path_stays_inside(Text path);
// Takes "-00001-of-00004" off the end. The first number may be question marks, as in a state file.
bool path_drop_shard(Text *path, uint64_t *count);

// The names in a folder, in byte order, without "." and "..".
bool list_folder(Arena *arena, const char *folder, Strings *names, Error *error);

// Remembers the last folder listed, so that looking for each file's siblings isn't quadratic.
typedef struct {
  Arena arena;
  const char *folder;
  Strings names;
} FolderCache;

// The names in `folder` that start with `prefix`; valid until another folder is asked for.
bool folder_names(FolderCache *cache, Text folder, Text prefix, Strings *names, Error *error);
// Adds the paths that are `stem` and a shard's suffix, such as "-00001-of-00004".
bool list_shards(FolderCache *cache, Arena *arena, Text stem, Strings *paths, Error *error);
