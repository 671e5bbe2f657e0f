// The entry point, and the only exported symbol.
#include "sqlite/functions.h"
#include "sqlite/table.h"

SQLITE_EXTENSION_INIT1

enum { OLDEST_SQLITE = 3040000 };

static const Table *const tables[] = {&tensors_table,     &slices_table,    &variables_table,
                                      &checkpoints_table, &stats_table,     &diff_table,
                                      &values_table,      &histogram_table, &check_table};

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
  Connection *connection = connection_new(db);
  int status = connection ? SQLITE_OK : SQLITE_NOMEM;
  for (size_t i = 0; status == SQLITE_OK && i < COUNT(tables); i++)
    status = table_register(connection, tables[i]);
  if (status == SQLITE_OK) status = functions_register(connection, helper_functions);
  if (status == SQLITE_OK) status = functions_register(connection, surgery_functions);
  if (connection) connection_release(connection);
  return status;
}
