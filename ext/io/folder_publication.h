// A new folder, which appears with all of its files or not at all. Until then it lies inside a
// hidden one that only we may enter.
#pragma once

#include "io/publication.h"

// What a folder holds, at any depth, by paths from there. A folder comes before what is in it.
typedef struct {
  Strings folders, files;
} FolderTree;

// Start from {.workers, .arena, .target}. The arena holds all that it keeps.
typedef struct {
  Workers *workers;
  Arena *arena;
  const char *target;
  const char *shell, *root; // the hidden folder, and the new one in it
  FolderTree made;
  Output output; // the file in hand
} FolderPublication;

// In these, `withheld` is as in a FileStatus, and `name` is a path within the folder.
bool folder_start(FolderPublication *publication, unsigned withheld, Error *error);
bool folder_add_folder(FolderPublication *publication, const char *name, unsigned withheld,
                       Error *error);
// One at a time: call output_close on each before the next.
Output *folder_add_file(FolderPublication *publication, const char *name, unsigned withheld,
                        Error *error);
// Takes as long as the disk does, so call it before the parent is locked.
bool folder_sync(FolderPublication *publication, Error *error);
// Renames it into place in `parent`, a descriptor, and adds what it did to `changes`. `old` is all
// that the folder there holds, or NULL if there is none: the new one becomes as private, and the
// old one is deleted. On failure everything is as it was.
bool folder_commit(FolderPublication *publication, int parent, const FolderTree *old,
                   FileChanges *changes, Error *error);
// Removes whatever was not committed.
void folder_end(FolderPublication *publication);
