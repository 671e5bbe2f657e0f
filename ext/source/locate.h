// From a path, a folder or a glob, as a user types it, to the checkpoints that it means.
#pragma once

#include "source/search.h"

typedef enum { FOLDER_MEANS_ONE, FOLDER_MEANS_ALL } FolderMeaning;

// Finds at least one, or fails.
bool source_locate(Finder *finder, Text typed, FolderMeaning meaning, Locations *locations,
                   Error *error);
// The checkpoint that a path is, or is a part of. `location->name` is NULL if there is none.
bool locate_path(Finder *finder, const char *path, Location *location, Error *error);
