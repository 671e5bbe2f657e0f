#include "sqlite/statement.h"

void statement_admit(Statement *statement, const FileChanges *changes) {
  for (size_t i = 0; i < changes->count; i++) {
    const FileChange *change = &changes->items[i];
    snapshot_admit(&statement->snapshot, change);
    if (!change->is_new) catalog_forget(&statement->catalog, change->identity);
    statement->n_changes++;
  }
}
