// From a path, a folder or a glob, as a user types it, to the checkpoints that it means.
#pragma once

#include "source/folder.h"

// Finds at least one, or fails.
bool source_locate(Finder *finder, Text typed, FolderMeaning meaning, Locations *locations,
                   Error *error);
