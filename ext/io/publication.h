// The new files of one checkpoint, all in one folder, which appear together or not at all.
#pragma once

#include "io/file_access.h"
#include "io/output.h"
#include "io/snapshot.h"

typedef LIST(FileChange) FileChanges;

typedef struct {
  Workers *workers;
  Arena *arena;
  LIST(Output *) outputs;
  Strings replaced;
  FileAccess access; // of those
  unsigned withheld; // as in a FileStatus, if nothing is replaced
} Publication;

// Names the existing files that give way, the one by which readers find them first. The new files
// become as private as they are. It may be called again, as what is there changes.
bool publication_replace(Publication *publication, Strings replaced, Error *error);
// Readers find a checkpoint by its last file, so create that one last.
Output *publication_create(Publication *publication, const char *target, Error *error);
// Takes as long as the disk does, so call it before the folder is locked.
bool publication_sync(Publication *publication, Error *error);
// Renames the files into place in `folder`, a descriptor, and adds what it did to `changes`. On
// failure everything is as it was.
bool publication_commit(Publication *publication, int folder, FileChanges *changes, Error *error);
// Removes whatever was not committed.
void publication_end(Publication *publication);

// A hidden name beside `path` that no other writer will use.
const char *spare_name(Arena *arena, const char *path, const char *suffix, Error *error);
// Takes a descriptor, and sets errno on failure.
bool sync_folder(int folder);
