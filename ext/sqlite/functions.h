// The scalar functions.
#pragma once

#include "sqlite/connection.h"

enum { MAX_FUNCTION_ARGUMENTS = 4, FUNCTION_NAME_BYTES = 32 };

typedef struct {
  Connection *connection;
  const char *name;
  Text arguments[MAX_FUNCTION_ARGUMENTS]; // `data` is NULL for NULL, and for one not given
  sqlite3_value **values;                 // the same, as SQLite has them
  int n_arguments;
  sqlite3_context *out;
  const void *context; // the function's
} Call;

typedef struct {
  const char *name; // NULL ends a list
  int fewest_arguments, most_arguments;
  bool (*run)(const Call *call, Error *error);
  // It writes, or changes the connection, so nothing that a database stores may call it.
  bool has_effects;
  const void *context; // for its calls
} Function;

extern const Function helper_functions[], writing_functions[];

// For the functions to which a NULL is an error: passed along, it would quietly leave a tensor out.
bool call_has_no_nulls(const Call *call, Error *error);

// These return SQLite's status. A function and its name are copied.
int function_register(Connection *connection, const Function *function);
int functions_register(Connection *connection, const Function *functions);
int operations_register(Connection *connection);
