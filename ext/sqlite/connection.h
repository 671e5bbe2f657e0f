// What we keep for one database connection. Open checkpoints last for one statement.
#pragma once

#include "source/catalog.h"
#include "sqlite/api.h"

enum { MAX_PARKED_SCANS = 8 };

typedef struct {
  sqlite3 *db;
  unsigned references; // one for each table and function that is registered
  Host host;
  Catalog catalog;
  unsigned n_cursors;
  uintptr_t running; // identifies the statements that were running when a cursor last opened
  bool has_just_closed;
  // SQLite 3.40 opens a new cursor for each run of a correlated subquery.
  struct Scan *parked[MAX_PARKED_SCANS];
} Connection;

Connection *connection_new(sqlite3 *db);
void connection_release(void *connection);

bool connection_open_cursor(Connection *connection, Error *error);
// Takes over the cursor's scan, if it has one.
void connection_close_cursor(Connection *connection, struct Scan *scan);
