#include "sqlite/connection.h"

#include <stdlib.h>

#include "sqlite/scan.h"

// SQLite has no call for this before 3.41, but any statement fails once there is an interrupt.
static bool is_interrupted(void *db) {
  sqlite3_stmt *probe = NULL;
  int status = sqlite3_prepare_v2(db, "SELECT 1", -1, &probe, NULL);
  if (status == SQLITE_OK) status = sqlite3_step(probe);
  sqlite3_finalize(probe);
  return status == SQLITE_INTERRUPT;
}

Connection *connection_new(sqlite3 *db) {
  Connection *connection = calloc(1, sizeof *connection);
  if (!connection) return NULL;
  connection->db = db;
  connection->references = 1;
  host_init(&connection->host);
  connection->host.is_interrupted = is_interrupted;
  connection->host.context = db;
  catalog_init(&connection->catalog, &connection->host);
  return connection;
}

static void forget_files(Connection *connection) {
  for (size_t i = 0; i < MAX_PARKED_SCANS; i++) {
    scan_free(connection->parked[i]);
    connection->parked[i] = NULL;
  }
  catalog_clear(&connection->catalog);
}

void connection_release(void *context) {
  Connection *connection = context;
  if (--connection->references) return;
  host_destroy(&connection->host);
  free(connection);
}

static uintptr_t running_statements(sqlite3 *db) {
  uintptr_t signature = 0;
  for (sqlite3_stmt *statement = NULL; (statement = sqlite3_next_stmt(db, statement));)
    if (sqlite3_stmt_busy(statement))
      signature += (uintptr_t)statement *
                   (2 * (uintptr_t)sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_RUN, 0) + 1);
  return signature;
}

// A statement that is left half-way keeps its cursors open, and the next must still see new files.
bool connection_open_cursor(Connection *connection, Error *error) {
  uintptr_t running = running_statements(connection->db);
  if (connection->n_cursors == 0 || running != connection->running || connection->has_just_closed) {
    forget_files(connection);
    if (connection->n_cursors == 0 && !host_configure(&connection->host, error)) return false;
  }
  connection->running = running;
  connection->has_just_closed = false;
  connection->n_cursors++;
  return true;
}

void connection_close_cursor(Connection *connection, Scan *scan) {
  connection->has_just_closed = true;
  if (scan) {
    scan_free(connection->parked[MAX_PARKED_SCANS - 1]);
    memmove(connection->parked + 1, connection->parked, (MAX_PARKED_SCANS - 1) * sizeof(Scan *));
    connection->parked[0] = scan;
  }
  if (--connection->n_cursors == 0) forget_files(connection);
}
