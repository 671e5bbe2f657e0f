// Closes the routes by which a database from elsewhere could use us in spite of DIRECTONLY.
#pragma once

#include "sqlite/connection.h"

// SQLite refuses our tables to stored views and triggers, but not to other virtual tables, which
// run statements of their own: to read a full-text table's content, or their shadow tables. This
// fails if it may be such a statement that reads our table `name` in `schema`. The schema is NULL
// for a table-valued function, which can be named in any.
bool guard_table(Connection *connection, const char *schema, const char *name, Error *error);

// Fails unless the user has written a call to this function, in a statement that is under way or in
// `temp`. A full-text table calls its stored `rank` and `uncompress` from statements of its own.
bool guard_function(Connection *connection, const char *name, Error *error);

// SQLite marks the calls in a table's constraints and columns as it reads the schema, and misses
// those to a function that is loaded later. So this has it read the schema again.
void guard_after_loading(Connection *connection);

// For an argument of CREATE VIRTUAL TABLE, as SQLite passes it: notes it if it may lead to a URL,
// and the user is giving it just now.
bool guard_note_argument(Connection *connection, const char *argument, Error *error);
// Whether the argument may lead to a URL, and was not given on this connection.
bool guard_distrusts_argument(const Connection *connection, const char *argument);
