#include "sqlite/functions.h"

#include <assert.h>
#include <stdlib.h>

#include "sqlite/guard.h"

typedef struct {
  Connection *connection;
  Function function;
  char name[FUNCTION_NAME_BYTES];
} Registration;

bool call_has_no_nulls(const Call *call, Error *error) {
  for (int i = 0; i < call->n_arguments; i++)
    if (!call->arguments[i].data)
      return misuse(error, "argument %d of %s is NULL", i + 1, call->name);
  return true;
}

static bool check_is_users_call(const Call *call, sqlite3_value *first, Error *error) {
  // FTS5 calls a stored `rank` function from a statement of its own, where DIRECTONLY doesn't stop
  // it. The first argument is then a number.
  int type = sqlite3_value_type(first);
  if (type != SQLITE_TEXT && type != SQLITE_NULL)
    return misuse(error, "the first argument of %s must be TEXT", call->name);
  return guard_function(call->connection, call->name, error);
}

static void dispatch(sqlite3_context *out, int n_values, sqlite3_value **values) {
  const Registration *registration = sqlite3_user_data(out);
  const Function *function = &registration->function;
  Call call = {registration->connection, function->name, .values = values,
               .n_arguments = n_values,  .out = out,     .context = function->context};
  Error error;
  bool ok = !function->has_effects || check_is_users_call(&call, values[0], &error);
  for (int i = 0; ok && i < n_values; i++) ok = value_text(values[i], &call.arguments[i], &error);
  if (!ok || !function->run(&call, &error)) result_error(out, &error);
}

static void unregister(void *context) {
  connection_release(((Registration *)context)->connection);
  free(context);
}

int function_register(Connection *connection, const Function *function) {
  assert(strlen(function->name) < FUNCTION_NAME_BYTES);
  // Unless it is DETERMINISTIC too, SQLite 3.40 runs a DIRECTONLY function from a stored CHECK.
  int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC |
              (function->has_effects ? SQLITE_DIRECTONLY : SQLITE_INNOCUOUS);
  for (int count = function->fewest_arguments; count <= function->most_arguments; count++) {
    Registration *registration = malloc(sizeof *registration);
    if (!registration) return SQLITE_NOMEM;
    *registration = (Registration){connection, .function = *function};
    registration->function.name =
        memcpy(registration->name, function->name, strlen(function->name));
    connection->references++;
    int status = sqlite3_create_function_v2(connection->db, function->name, count, flags,
                                            registration, dispatch, NULL, NULL, unregister);
    if (status != SQLITE_OK) return status;
  }
  return SQLITE_OK;
}

int functions_register(Connection *connection, const Function *functions) {
  int status = SQLITE_OK;
  for (size_t i = 0; status == SQLITE_OK && functions[i].name; i++)
    status = function_register(connection, &functions[i]);
  return status;
}
