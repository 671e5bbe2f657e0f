// What a folder means by its own files, with no regard to its subfolders.
#pragma once

#include "model/format.h"

// The checkpoint that the folder is; else those of its files that a loader would prefer. With
// `is_glance`, the files of a large folder are judged by their names alone.
bool own_checkpoints(Finder *finder, const char *folder, bool is_glance, Locations *own,
                     Error *error);
// Whether any of them is more than a log's graph or a trainer's settings.
bool any_are_weights(Finder *finder, const Locations *locations, bool *are_weights, Error *error);
