// Which checkpoints a folder means.
#pragma once

#include "source/search.h"

typedef enum { FOLDER_MEANS_ONE, FOLDER_MEANS_ALL } FolderMeaning;

// Finds none in a folder that has none, and several in one that doesn't say which it means.
bool locate_in_folder(Finder *finder, const char *folder, FolderMeaning meaning,
                      Locations *locations, Error *error);
// The checkpoint that a pointer names. `location->name` is NULL if `path` is no pointer.
bool follow_pointer(Finder *finder, const char *path, Location *location, Error *error);
// For a message.
const char *list_of_names(Arena *arena, const Locations *locations, Error *error);
