// What the command borrows from SQLite's own shell. A connection has it only if TENSORS_SHELL was
// set as it was loaded, since no other host expects its users to read and write arbitrary files.
#pragma once

#include "sqlite/functions.h"
#include "sqlite/table.h"

extern const Function shell_functions[];
extern const Table series_table;

// The aggregates of listing.c. It returns SQLite's status.
int listings_register(sqlite3 *db);
