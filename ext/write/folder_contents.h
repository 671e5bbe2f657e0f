// What goes into the copy of a model's folder, beside the checkpoint's own files.
#pragma once

#include "write/links.h"

// Adds to the patch the files in `root` that travel, and to `folders` the paths from there of its
// subfolders. Fails for what can't be copied. `databases` are resolved paths, and are left out.
bool add_folder_contents(PatchJob *patch, const char *root, const Home *home,
                         const Strings *databases, Strings *folders, Error *error);
// The rest of a path that was joined to `root`.
const char *path_from(const char *root, const char *path);
