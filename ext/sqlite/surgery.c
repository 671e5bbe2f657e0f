// The functions that make refs from refs: tensor_NAME, for each operation.
#include <assert.h>
#include <stdio.h>

#include "ops/operations.h"
#include "source/ref.h"
#include "sqlite/functions.h"

static_assert((int)MAX_PARAMETERS <= (int)MAX_FUNCTION_ARGUMENTS, "a call holds any operands");

static bool takes_reals(ParameterKind kind) {
  return kind == PARAMETER_TERM || kind == PARAMETER_NUMBER || kind == PARAMETER_JSON;
}

// SQLite's own text for a REAL has only 15 digits.
static void spell_exactly(Buffer *out, double real, ParameterKind kind) {
  Json number = json_real(real);
  if (number.kind == JSON_STRING && kind != PARAMETER_JSON)
    buffer_add_text(out, number.string);
  else
    json_write(out, &number);
}

static bool compose(const Call *call, Buffer *ref, Error *error) {
  const Operation *operation = call->context;
  Text arguments[MAX_PARAMETERS] = {0};
  Buffer reals[MAX_PARAMETERS] = {0};
  bool ok = true;
  for (int i = 0; ok && i < call->n_arguments; i++) {
    ParameterKind kind = operation->signature[i].kind;
    arguments[i] = call->arguments[i];
    if (!takes_reals(kind) || sqlite3_value_type(call->values[i]) != SQLITE_FLOAT) continue;
    spell_exactly(&reals[i], sqlite3_value_double(call->values[i]), kind);
    arguments[i] = buffer_text(&reals[i]);
    ok = buffer_ok(&reals[i], error);
  }
  ok = ok && ref_compose(ref, operation, arguments, call->n_arguments, error);
  for (int i = 0; i < MAX_PARAMETERS; i++) buffer_free(&reals[i]);
  return ok;
}

static bool make_ref(const Call *call, Error *error) {
  if (!call_has_no_nulls(call, error)) return false;
  Buffer ref = {0};
  bool ok =
      compose(call, &ref, error) && ref_check(&call->connection->storage, buffer_text(&ref), error);
  if (ok) result_text(call->out, buffer_text(&ref));
  buffer_free(&ref);
  return ok;
}

int operations_register(Connection *connection) {
  int status = SQLITE_OK;
  for (size_t i = 0; status == SQLITE_OK && operations[i]; i++) {
    const Operation *operation = operations[i];
    char name[FUNCTION_NAME_BYTES];
    snprintf(name, sizeof name, "tensor_%s", operation->name);
    Function function = {name, operation_least_arity(operation), operation_arity(operation),
                         make_ref, .context = operation};
    status = function_register(connection, &function);
  }
  return status;
}
