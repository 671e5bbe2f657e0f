// Knowing an Orbax checkpoint by its folder. These are the Format's functions of like names.
#pragma once

#include "model/format.h"

// Older versions keep the tree, and some or all of its arrays, in this file of MessagePack.
#define PACKED_TREE "checkpoint"
#define FIRST_PROCESS "ocdbt.process_0"
#define UNFINISHED_MARK ".orbax-checkpoint-tmp"

extern const Format orbax_format;

// The location's path is a file directly in the folder, which may be absent.
bool orbax_claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error);
bool orbax_claim(Finder *finder, Text path, Location *location, Error *error);
bool orbax_is_unfinished_save(Snapshot *snapshot, const char *path);
