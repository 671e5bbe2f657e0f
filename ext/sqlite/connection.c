#include "sqlite/connection.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

// SQLite has no call for this before 3.41, but any statement fails once there is an interrupt.
static bool is_interrupted(void *db) {
  sqlite3_stmt *probe = NULL;
  int status = sqlite3_prepare_v2(db, "SELECT 1", -1, &probe, NULL);
  if (status == SQLITE_OK) status = sqlite3_step(probe);
  sqlite3_finalize(probe);
  return status == SQLITE_INTERRUPT;
}

Connection *connection_new(sqlite3 *db) {
  Connection *connection = malloc(sizeof *connection);
  if (!connection) return NULL;
  *connection = (Connection){
      .db = db,
      .references = 1,
      .workers = {.is_interrupted = is_interrupted, .context = db, .threads = 1},
  };
  storage_init(&connection->storage, &connection->workers);
  remote_init(&connection->remote, &connection->storage);
  return connection;
}

void connection_release(void *context) {
  Connection *connection = context;
  if (--connection->references) return;
  assert(LIST_EMPTY(&connection->statements));
  keeper_clear(&connection->keeper);
  remote_destroy(&connection->remote);
  storage_destroy(&connection->storage);
  arena_free(&connection->unclaimed_arena);
  arena_free(&connection->arena);
  free(connection);
}

// A statement's count of steps is brought up to date each time that it returns to the program.
BusyStatements connection_busy(const Connection *connection) {
  BusyStatements busy = {0};
  sqlite3_stmt *statement = sqlite3_next_stmt(connection->db, NULL);
  for (; statement; statement = sqlite3_next_stmt(connection->db, statement)) {
    if (!sqlite3_stmt_busy(statement)) continue;
    int64_t marks[] = {(intptr_t)statement,
                       sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_RUN, 0),
                       sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_VM_STEP, 0)};
    busy.signature = XXH3_64bits_withSeed(marks, sizeof marks, busy.signature);
    busy.count++;
  }
  return busy;
}

// A statement is given its text last of all, so the one that has none is being prepared. Its
// address may be used again once it has run, by another statement or by SQLite preparing it anew.
int connection_preparation(Connection *connection) {
  enum { N_NUMBERS = 1 << 30 };
  sqlite3_stmt *statement = sqlite3_next_stmt(connection->db, NULL);
  while (statement && sqlite3_sql(statement))
    statement = sqlite3_next_stmt(connection->db, statement);
  if (statement != connection->being_prepared || connection->has_run_since)
    connection->preparation = (connection->preparation + 1) % N_NUMBERS;
  connection->being_prepared = statement;
  connection->has_run_since = false;
  return connection->preparation;
}

Statement *connection_caller(Connection *connection) {
  return connection_busy(connection).count == 1 ? LIST_FIRST(&connection->statements) : NULL;
}

static void drop_unclaimed(Connection *connection) {
  arena_free(&connection->unclaimed_arena);
  connection->unclaimed = (FileChanges){0};
}

// Where several statements are under way, the writer is the one whose cursor reads next, provided
// that none has returned to the program in between.
bool connection_note_changes(Connection *connection, const FileChanges *changes, Error *error) {
  Statement *caller = connection_caller(connection);
  if (caller) statement_admit(caller, changes);
  if (caller || LIST_EMPTY(&connection->statements)) return true;

  uint64_t signature = connection_busy(connection).signature;
  if (signature != connection->unclaimed_signature) drop_unclaimed(connection);
  connection->unclaimed_signature = signature;
  Arena *arena = &connection->unclaimed_arena;
  for (size_t i = 0; i < changes->count; i++) {
    FileChange change = changes->items[i];
    change.name = path_with(arena, text_of(change.name), "", error);
    if (!change.name || !APPEND(arena, connection->unclaimed, change, error)) return false;
  }
  return true;
}

void connection_hand_over_changes(Connection *connection, Statement *statement) {
  if (connection_busy(connection).signature == connection->unclaimed_signature)
    statement_admit(statement, &connection->unclaimed);
  drop_unclaimed(connection);
}
