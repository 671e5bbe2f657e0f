// The functions that make refs from refs: tensor_NAME, for each operation.
#include <assert.h>
#include <stdio.h>

#include "ops/operations.h"
#include "source/ref.h"
#include "sqlite/functions.h"

static_assert((int)MAX_PARAMETERS <= (int)MAX_FUNCTION_ARGUMENTS, "a call holds any operands");

static bool make_ref(const Call *call, Error *error) {
  if (!call_has_no_nulls(call, error)) return false;
  Buffer ref = {0};
  bool ok = ref_compose(&ref, call->context, call->arguments, call->n_arguments, error) &&
            ref_check(&call->connection->storage, buffer_text(&ref), error);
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
