// Picking the checkpoints out of the files of a folder or a glob.
#pragma once

#include "model/format.h"

// Start from {.finder = ...}. All that it holds is in the finder's arena.
typedef struct {
  Finder *finder;
  Text wanted_suffix; // a pattern's ending, if it names one
  Locations found;

  NameIndex names;   // of those found
  Strings leftovers; // files that count only if nothing else does
  // Each of these indexes leads to a place in the list that follows it.
  NameIndex folder_paths;
  LIST(struct SearchedFolder *) folders;
  NameIndex shard_paths;
  Strings indexes; // the files that name those shards
  NameIndex shard_sets;
  Locations set_claims;
} Search;

// The checkpoint that a path is, or is a part of. `location->name` is NULL if there is none.
bool locate_path(Finder *finder, const char *path, Location *location, Error *error);
// Whether it is something that a trainer or a download has not finished.
bool is_unfinished(Snapshot *snapshot, const char *path);

// A checkpoint is added once, however often it is given.
bool search_add(Search *search, Location location, Error *error);
// Adds the checkpoint that has the path's folder all to itself, if there is one.
bool search_add_owner(Search *search, const char *path, bool *is_owned, Error *error);
// Adds the checkpoint that a file belongs to, or that a folder is, if there is one.
bool search_consider(Search *search, const char *path, Error *error);
// Considers all that is directly in the folder.
bool search_folder(Search *search, const char *folder, Error *error);
// Puts what was found in natural order.
bool search_finish(Search *search, Error *error);
