// Picking the checkpoints out of the files of a folder or a glob.
#pragma once

#include "model/format.h"

// Start from {.finder = ...}. All that it holds is in the finder's arena.
typedef struct {
  Finder *finder;
  Text wanted_suffix; // a pattern's ending, if it names one
  bool skips_folders;
  bool goes_by_names;   // it opens no file to see what it holds
  bool takes_auxiliary; // such files count beside others too, if they are named so and can be read
  bool takes_unfinished_saves; // of each folder that it searches. They fail when they are opened
  Locations found;

  NameIndex names;   // of those found
  NameIndex parts;   // the names of the checkpoints that are parts of those found
  Strings leftovers; // files that count only if nothing else does
  // Each of these indexes leads to a place in the list that follows it.
  NameIndex folder_paths;
  LIST(struct SearchedFolder *) folders;
  NameIndex shard_paths;
  Strings indexes; // the files that name those shards
  NameIndex shard_sets;
  Locations set_claims;
} Search;

static inline Location lone_path(const char *path) {
  return (Location){.name = path, .path = path};
}

// The checkpoint that a path is, or is a part of. `location->name` is NULL if there is none.
bool locate_path(Finder *finder, const char *path, Location *location, Error *error);
// Whether it is something that a trainer or a download has not finished.
bool is_unfinished(Snapshot *snapshot, const char *path);
// Whether it is named like a file that lies beside the weights. See `Format.is_auxiliary`.
bool is_auxiliary(const Location *location);
// The paths of what is in a folder, but for the hidden and the unfinished.
bool list_searchable(Finder *finder, const char *folder, Strings *paths, Error *error);
// For a message. They are named from `folder`, if they lie in it.
const char *list_of_names(Arena *arena, Text folder, const Locations *locations, Error *error);

// A checkpoint is added once, however often it is given.
bool search_add(Search *search, Location location, Error *error);
// Adds the checkpoint that a folder is, or is a part of, if there is one.
bool search_add_claim(Search *search, Text folder, bool *is_exclusive, Error *error);
// Adds the checkpoint that has the path's folder all to itself, if there is one.
bool search_add_owner(Search *search, const char *path, bool *is_owned, Error *error);
// Adds the checkpoint that a file belongs to, or that a folder is, if there is one.
bool search_consider(Search *search, const char *path, Error *error);
// Considers all that is directly in the folder.
bool search_folder(Search *search, const char *folder, Error *error);
// Drops the parts of other checkpoints, and puts the rest in natural order.
bool search_finish(Search *search, Error *error);
