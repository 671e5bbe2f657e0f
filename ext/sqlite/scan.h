// Going through a table's rows for one set of arguments. In a join the same scan is run again for
// each outer row, so it keeps what it has opened and indexed.
#pragma once

#include "sqlite/table.h"
#include "write/blob.h"

typedef struct {
  Text text; // `data` is NULL if it was not given
  bool is_blob;
} Argument;

// The rows that are wanted.
typedef struct {
  Text file; // if `data` is set
  const Column *column;
  Text key; // if there is a `column`
  uint64_t first, end;
  bool is_selective; // there is some condition on a name, so rows must not be read ahead
} Selection;

struct Scan {
  const Table *table;
  Statement *statement;
  uint64_t n_changes; // the statement's, when this was made
  Argument arguments[MAX_ARGUMENTS];
  Arena arguments_arena;
  Source source;
  void *history; // what the table keeps from group to group, in `arguments_arena`; NULL at first

  // The current group.
  size_t group;
  bool is_entered;
  Contents contents;
  const Error *failure; // in a table that reports the unreadable: what is wrong with this one
  uint64_t n_rows;
  void *state;
  Arena arena;
  Memos memos;

  Selection selection;
  Buffer key;
  size_t end_group;
  uint64_t row;
  const NameIndex *index;
  const NameEntry *match;
  bool is_done;

  Encoder *blob_encoder; // of `blob`, which is this row's
  struct SharedBlob *blob;
};

// Copies the arguments.
Scan *scan_new(Statement *statement, const Table *table, const Argument *arguments, Error *error);
// Whether it is of that table, for those arguments, and is not out of date. Takes NULL.
bool scan_is_for(const Scan *scan, const Table *table, const Argument *arguments);
void scan_free(Scan *scan);

bool scan_start(Scan *scan, Selection selection, Error *error);
bool scan_next(Scan *scan, Error *error);

static inline const Location *scan_location(const Scan *scan) {
  return &scan->source.locations.items[scan->group];
}

// For what is worked out from the group's rows. They outlast our visit to it where they can.
Memos *scan_memos(Scan *scan);

// The row before which reading ahead must stop.
static inline size_t scan_horizon(const Scan *scan) {
  return scan->selection.is_selective ? scan->row + 1 : scan->n_rows;
}

// SQLite asks for a column each time it is mentioned, so the row's last blob is kept.
bool scan_result_blob(Scan *scan, Encoder *encode, Tensor *tensor, sqlite3_context *out,
                      Error *error);
