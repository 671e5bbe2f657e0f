// What a new folder may replace: a model that holds nothing which the new one won't.
#pragma once

#include "io/folder_publication.h"
#include "model/format.h"

typedef struct {
  bool exists;
  FolderTree tree;
} OldFolder;

// Looks at the job's path, where a folder that holds `planned` is to be. Fails if that would harm
// any other file, a source, the folder `base` unless it is NULL, or one of `databases` (resolved
// paths).
bool find_replaced_folder(Finder *finder, const WriteJob *job, const char *base,
                          const FolderTree *planned, const Strings *databases, OldFolder *old,
                          Error *error);
