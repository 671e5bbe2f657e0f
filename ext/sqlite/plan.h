// What of a query's conditions we use: xBestIndex writes a plan, and xFilter follows it.
//
// A plan is a string with two letters for each value that SQLite will pass: what it is for, and
// the column. SQLite still tests every condition but the arguments, so using one is never required.
#pragma once

#include "sqlite/scan.h"

// The declared columns are the table's arguments, then its columns, then an ordinal.
typedef struct {
  const Table *table;
  int n_arguments, n_columns;
  const Column *columns[MAX_COLUMNS];
  Argument stored[MAX_ARGUMENTS]; // from CREATE VIRTUAL TABLE, if that gave any
} Layout;

// Returns an SQLite code.
int plan_query(const Layout *layout, int preparation, sqlite3_index_info *info);
// The number that plan_query was given, from the flags that SQLite hands back.
int plan_preparation(int flags);
// Fails if the query compares a column with a literal that none of its values is spelt like.
bool plan_check_spelling(const Layout *layout, const char *plan, sqlite3_value **values,
                         Error *error);
// Sets the `arguments` that the query gives, which are borrowed like the selection's texts.
bool plan_follow(const Layout *layout, int flags, const char *plan, sqlite3_value **values,
                 sqlite3_value **arguments, Selection *selection, Error *error);
