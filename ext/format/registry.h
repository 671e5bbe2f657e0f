// The formats, and the questions about names and folders that are put to all of them.
#pragma once

#include "model/format.h"

// The formats from 0, in the order in which they are asked; NULL after the last.
const Format *format_at(size_t index);
// The writers from 0, which is the default; NULL after the last.
const Writer *format_writer(size_t index);

// The format that a file's name suggests, or NULL.
const Format *format_suggested_by(Text path);
// Whether it is named like a model, or like the index of one, in a format that is not read.
bool format_is_unread(Text path);
// The format whose indexes of shards have such a name, or NULL.
const Format *format_of_index(Text name);
// The format whose pointers have that name, or NULL.
const Format *format_of_pointer(Text name);
// Whether it is what a model's file is called when its folder tells one save from another.
bool format_is_usual_name(Text name);

// These give the first answer that a format's function of the same name gives.
bool format_claim(Finder *finder, Text path, Location *location, Error *error);
bool format_claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error);
bool format_add_lost(Finder *finder, Text folder, Locations *lost, Error *error);
// Leaves `folder` alone unless it stands for another.
bool format_redirect(Finder *finder, const char **folder, Error *error);
bool format_name_set(Arena *arena, Text path, const char **name, Error *error);
bool format_drop_ending(Text *path);
bool format_is_unfinished(Snapshot *snapshot, const char *path);
bool format_is_unfinished_save(Snapshot *snapshot, const char *path);

// Lets each format narrow down the checkpoints of a folder.
bool format_choose(Finder *finder, Text folder, Locations *candidates, Error *error);
