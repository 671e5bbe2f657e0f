// Picking the checkpoints out of the files of a folder or a glob.
#pragma once

#include "model/format.h"

typedef LIST(Location) Locations;

typedef struct {
  Finder *finder;
  Text wanted_suffix; // a pattern's ending, if it names one
  Locations found;
  Strings leftovers; // files that count only if nothing else does
  NameIndex names;   // of those found
  NameIndex folders; // whose indexes have been read
  NameIndex members; // from a shard's path to its index's place in `indexes`
  Strings indexes;
} Search;

// Whether it is named like something that a trainer or a download has not finished.
bool is_temporary_name(Text name);

bool search_add(Search *search, Location location, Error *error);
// Adds the checkpoint that a file belongs to, or that a folder is, if there is one.
bool search_consider(Search *search, const char *path, Error *error);
// Considers all that is directly in the folder.
bool search_folder(Search *search, const char *folder, Error *error);
// Puts what was found in natural order.
bool search_finish(Search *search, Error *error);
bool is_shard_index(const Location *location);
