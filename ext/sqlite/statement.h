// What one run of one SQL statement has seen and opened. All of its cursors share this, so that it
// sees one version of each file and parses each once. It lasts until the last of them closes.
#pragma once

#include "source/catalog.h"

enum { MAX_PARKED_SCANS = 16 };

typedef struct Statement {
  struct Connection *connection;
  int preparation; // the number that all of its plans carry
  uint64_t serial; // no two runs on a connection have the same
  unsigned references;
  uint64_t n_changes; // that it has made to files; a scan from before one is out of date
  Snapshot snapshot;
  Catalog catalog;
  // SQLite 3.40 opens a new cursor for each run of a correlated subquery.
  struct Scan *parked[MAX_PARKED_SCANS];
  LIST_ENTRY(Statement) link;
} Statement;

// Lets the statement see what it has itself written.
void statement_admit(Statement *statement, const FileChanges *changes);
