// A table is data: its arguments, its columns, and how to count its rows. Rows come in groups,
// usually one for each checkpoint of the source, and a column is computed only when it is asked
// for.
#pragma once

#include "source/source.h"
#include "sqlite/connection.h"

typedef struct Scan Scan;

typedef struct {
  const char *name; // NULL ends a list
  const char *type;
  // Setting no result gives NULL.
  bool (*read)(Scan *scan, sqlite3_context *out, Error *error);
  // In place of `read`, for text that rows can be looked up by. It must outlive the group.
  bool (*key)(Scan *scan, Text *text, Error *error);
  // Refuses a literal that could only be a misspelling.
  bool (*check)(Text literal, Error *error);
  bool is_hidden;
  bool is_file;       // looking it up picks a group
  bool is_row_number; // a range of it picks rows
} Column;

enum { MAX_ARGUMENTS = 4, MAX_COLUMN_LISTS = 4, MAX_COLUMNS = 32 };

typedef struct {
  const char *name;
  const char *arguments[MAX_ARGUMENTS];
  int n_required;
  const Column *columns[MAX_COLUMN_LISTS];
  size_t state_size;
  // It has one group, and finds its own checkpoints.
  bool reads_own_arguments;
  // A checkpoint that won't open is left to `enter`.
  bool reports_unreadable;
  // Optional. Without it, a folder means one checkpoint.
  bool (*folder_meaning)(const Scan *scan, FolderMeaning *meaning, Error *error);
  // Sets the group's `n_rows`.
  bool (*enter)(Scan *scan, Error *error);
  // Optional. Frees what the state holds; the state is then zeroed.
  void (*leave)(Scan *scan);
} Table;

extern const Table tensors_table, slices_table, variables_table, checkpoints_table, stats_table,
    diff_table, values_table, histogram_table, axis_stats_table, check_table, lora_table;
