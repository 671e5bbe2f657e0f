// Following a file that says which checkpoint its folder means.
#pragma once

#include "model/format.h"

// The checkpoint that a pointer names. `location->name` is NULL if `path` is no pointer.
bool follow_pointer(Finder *finder, const char *path, Location *location, Error *error);
// The same for any pointer in the folder.
bool follow_pointer_in(Finder *finder, Text folder, Location *location, Error *error);
