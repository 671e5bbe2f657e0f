// Telling whether a query's literals were written for one of our tables.
//
// SQLite hands a condition on a compound query to each of its parts. In
//   SELECT * FROM (SELECT dtype FROM tensors('m') UNION ALL SELECT 'total') WHERE dtype = 'total'
// the table is asked for a dtype that doesn't exist, though nothing is misspelt. Only the text of
// the statement shows the difference.
#pragma once

#include "sqlite/api.h"

// True if a running statement is compound, or if none names the table, which a view then hides.
bool literals_may_be_for_others(sqlite3 *db, const char *table);
