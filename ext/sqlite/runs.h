// How the run of a statement starts and ends, as its cursors come and go.
#pragma once

#include "sqlite/connection.h"

// The run that is under way for that preparation, or a new one. The caller releases it.
Statement *statement_join(Connection *connection, int preparation, Error *error);
// Takes NULL.
void statement_release(Statement *statement);

// Takes over a scan that no cursor is using, in case another wants it.
void statement_park(Statement *statement, struct Scan *scan);
