// The entry point, and the only exported symbol.
#include <stdlib.h>

#include "sqlite/functions.h"
#include "sqlite/guard.h"
#include "sqlite/module.h"
#include "sqlite/shell.h"

SQLITE_EXTENSION_INIT1

enum { OLDEST_SQLITE = 3040000 };

static const Table *const tables[] = {&tensors_table,     &slices_table,    &variables_table,
                                      &checkpoints_table, &stats_table,     &diff_table,
                                      &values_table,      &histogram_table, &axis_stats_table,
                                      &check_table,       &lora_table};

static bool is_loaded(sqlite3 *db) {
  sqlite3_stmt *probe = NULL;
  int status = sqlite3_prepare_v2(db, "SELECT tensors_restrict('{}')", -1, &probe, NULL);
  sqlite3_finalize(probe);
  return status == SQLITE_OK;
}

static int restrict_by_environment(Connection *connection, char **message) {
  Text json = text_trim(text_of(getenv("TENSORS_RESTRICT")));
  Error error;
  if (json.size == 0 || permissions_narrow(&connection->storage.permissions, json, &error))
    return SQLITE_OK;
  error_wrap(&error, "TENSORS_RESTRICT");
  *message = error_message(&error);
  return SQLITE_ERROR;
}

static int compare_naturally(void *context, int size_a, const void *a, int size_b, const void *b) {
  (void)context;
  return text_compare_natural((Text){a, (size_t)size_a}, (Text){b, (size_t)size_b});
}

static int register_shell(Connection *connection) {
  if (!text_is(text_of(getenv("TENSORS_SHELL")), "1")) return SQLITE_OK;
  int status = table_register(connection, &series_table);
  if (status == SQLITE_OK) status = listings_register(connection->db);
  return status == SQLITE_OK ? functions_register(connection, shell_functions) : status;
}

static int register_all(Connection *connection) {
  static const Function *const functions[] = {writing_functions, helper_functions};
  int status = operations_register(connection);
  for (size_t i = 0; status == SQLITE_OK && i < COUNT(tables); i++)
    status = table_register(connection, tables[i]);
  for (size_t i = 0; status == SQLITE_OK && i < COUNT(functions); i++)
    status = functions_register(connection, functions[i]);
  if (status == SQLITE_OK) status = register_shell(connection);
  if (status != SQLITE_OK) return status;
  return sqlite3_create_collation(connection->db, "natural_order", SQLITE_UTF8, NULL,
                                  compare_naturally);
}

__attribute__((visibility("default"))) int sqlite3_tensors_init(sqlite3 *db, char **message,
                                                                const sqlite3_api_routines *api);

int sqlite3_tensors_init(sqlite3 *db, char **message, const sqlite3_api_routines *api) {
  // Other connections' threads may be reading it.
  if (__atomic_load_n(&sqlite3_api, __ATOMIC_ACQUIRE) != api)
    __atomic_store_n(&sqlite3_api, api, __ATOMIC_RELEASE);
  if (sqlite3_libversion_number() < OLDEST_SQLITE) {
    *message = sqlite3_mprintf("sqlite-tensors needs SQLite 3.40 or later; this is %s",
                               sqlite3_libversion());
    return SQLITE_ERROR;
  }
  // A second set of tables would come with none of the first one's restrictions.
  if (is_loaded(db)) return SQLITE_OK;
  Connection *connection = connection_new(db);
  if (!connection) return SQLITE_NOMEM;
  int status = restrict_by_environment(connection, message);
  if (status == SQLITE_OK) status = register_all(connection);
  guard_after_loading(connection);
  connection_release(connection);
  // An error left by a probe would fail the opening of a connection that loads us by itself.
  sqlite3_exec(db, "", NULL, NULL, NULL);
  return status;
}
