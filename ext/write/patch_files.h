// The files of a patch: listing the base's own, planning them all, and writing each.
#pragma once

#include "format/patch.h"

// Adds the base's files, each with the pieces that lie in it.
bool list_patch_files(PatchJob *patch, Error *error);
// Whether it is an index of shards.
bool is_patch_index(const PatchJob *patch, const PatchFile *file);
// The first `n_own` are the checkpoint's. The others are copied, unless they have a plan already.
bool plan_patch_files(PatchJob *patch, size_t n_own, Error *error);
// Also syncs and closes the output.
bool write_patch_file(const PatchJob *patch, const PatchFile *file, Output *output, Error *error);
