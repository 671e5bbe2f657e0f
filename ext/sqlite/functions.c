#include "sqlite/functions.h"

#include <stdlib.h>

typedef struct {
  Connection *connection;
  const Function *function;
} Registration;

static void dispatch(sqlite3_context *out, int n_values, sqlite3_value **values) {
  const Registration *registration = sqlite3_user_data(out);
  const Function *function = registration->function;
  Call call = {&registration->connection->host, function->name, .n_arguments = n_values,
               .out = out};
  Error error;
  bool ok = !function->opens_files || host_configure(call.host, &error);
  for (int i = 0; ok && i < n_values; i++) ok = value_text(values[i], &call.arguments[i], &error);
  if (!ok || !function->run(&call, &error)) result_error(out, &error);
}

static void unregister(void *context) {
  connection_release(((Registration *)context)->connection);
  free(context);
}

int functions_register(Connection *connection, const Function *functions) {
  int status = SQLITE_OK;
  for (const Function *function = functions; function->name; function++) {
    // Unless it is DETERMINISTIC too, SQLite 3.40 runs a DIRECTONLY function from a stored CHECK.
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC |
                (function->opens_files ? SQLITE_DIRECTONLY : SQLITE_INNOCUOUS);
    for (int count = function->fewest_arguments;
         status == SQLITE_OK && count <= function->most_arguments; count++) {
      Registration *registration = malloc(sizeof *registration);
      if (!registration) return SQLITE_NOMEM;
      *registration = (Registration){connection, function};
      connection->references++;
      status = sqlite3_create_function_v2(connection->db, function->name, count, flags,
                                          registration, dispatch, NULL, NULL, unregister);
    }
  }
  return status;
}
