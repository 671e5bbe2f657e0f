// The scalar functions.
#pragma once

#include "sqlite/connection.h"

enum { MAX_FUNCTION_ARGUMENTS = 3 };

typedef struct {
  Host *host;
  const char *name;
  Text arguments[MAX_FUNCTION_ARGUMENTS]; // `data` is NULL for NULL, and for one not given
  int n_arguments;
  sqlite3_context *out;
} Call;

typedef struct {
  const char *name; // NULL ends a list
  int fewest_arguments, most_arguments;
  bool (*run)(const Call *call, Error *error);
  bool opens_files;
} Function;

extern const Function helper_functions[], surgery_functions[];

int functions_register(Connection *connection, const Function *functions);
