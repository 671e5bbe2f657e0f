// What we keep for one database connection, and how we tell its statements apart.
//
// SQLite never says which statement a callback is for, and a program may leave several half-way
// and go on with any of them. So plans are numbered as they are made: those of one statement get
// the same number, and a cursor joins its statement when it is given its plan.
#pragma once

#include "remote/remote.h"
#include "sqlite/api.h"
#include "sqlite/statement.h"

// The statements that have been started and not finished.
typedef struct {
  size_t count;
  uint64_t signature; // changes whenever one of them gives a row, or ends, or another starts
} BusyStatements;

typedef struct Connection {
  sqlite3 *db;
  unsigned references; // one for each table and function that is registered
  Workers workers;
  Storage storage;
  Remote remote;
  Keeper keeper;
  LIST_HEAD(, Statement) statements;
  uint64_t n_runs;
  Arena arena;
  NameIndex given_urls; // the arguments with URLs that its user has made tables of

  const sqlite3_stmt *being_prepared;
  int preparation;
  bool has_run_since;         // that was prepared
  struct Cursor *just_opened; // if nothing has been read or closed since

  // What a function has written, for a statement that we could not yet tell.
  Arena unclaimed_arena;
  FileChanges unclaimed;
  uint64_t unclaimed_signature;
} Connection;

Connection *connection_new(sqlite3 *db);
void connection_release(void *connection);

BusyStatements connection_busy(const Connection *connection);
// The number of the statement that is being prepared. It is below 2^30.
int connection_preparation(Connection *connection);
// For a function: the statement that calls it, if that has cursors of ours and can be told.
Statement *connection_caller(Connection *connection);

// For a function: shows what it has written to the statement that calls it, and to no other.
bool connection_note_changes(Connection *connection, const FileChanges *changes, Error *error);
void connection_hand_over_changes(Connection *connection, Statement *statement);

// Called whenever a cursor is about to read.
static inline void connection_enter(Connection *connection, Statement *statement) {
  connection->just_opened = NULL;
  if (connection->unclaimed.count) connection_hand_over_changes(connection, statement);
}
