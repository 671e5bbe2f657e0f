#include "sqlite/runs.h"

#include <stdlib.h>

#include "sqlite/scan.h"

Statement *statement_join(Connection *connection, int preparation, Error *error) {
  Statement *statement;
  LIST_FOREACH(statement, &connection->statements, link) {
    if (statement->preparation != preparation) continue;
    statement->references++;
    return statement;
  }
  if (!workers_configure(&connection->workers, error)) return NULL;
  statement = allocate(sizeof *statement, error);
  if (!statement) return NULL;
  *statement = (Statement){.connection = connection,
                           .preparation = preparation,
                           .serial = ++connection->n_runs,
                           .references = 1,
                           .snapshot = snapshot_new(&connection->storage)};
  catalog_init(&statement->catalog, &statement->snapshot);
  statement->catalog.keeper = &connection->keeper;
  LIST_INSERT_HEAD(&connection->statements, statement, link);
  return statement;
}

void statement_release(Statement *statement) {
  if (!statement || --statement->references) return;
  LIST_REMOVE(statement, link);
  for (size_t i = 0; i < MAX_PARKED_SCANS; i++) scan_free(statement->parked[i]);
  catalog_clear(&statement->catalog);
  snapshot_free(&statement->snapshot);
  free(statement);
}

// The latest comes first. It takes the first gap, or else pushes out the oldest.
void statement_park(Statement *statement, Scan *scan) {
  for (size_t i = 0; scan && i < MAX_PARKED_SCANS; i++) {
    Scan *older = statement->parked[i];
    statement->parked[i] = scan;
    scan = older;
  }
  scan_free(scan);
}
