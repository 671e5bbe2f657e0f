// What a write may replace: the one checkpoint that its path means, and nothing else.
#pragma once

#include "model/format.h"

// Gives that checkpoint's files, the one by which readers find it first; none if there is none.
// Fails if the write would harm any other file, a source, or one of `databases` (resolved paths).
bool find_replaced(Finder *finder, const WriteJob *job, const Strings *databases, Strings *replaced,
                   Error *error);

// The parts of that which hold for a folder too.

#define CHOOSE_ANOTHER "; write to another name"

bool belongs_to_database(const char *resolved, const Strings *databases);
bool check_spares_databases(const char *resolved, const Strings *databases, Error *error);
// Fails if the path is that of one part of a checkpoint.
bool check_is_no_part(Finder *finder, const char *path, Error *error);
bool check_is_no_source(const WriteJob *job, FileIdentity identity, Error *error);
