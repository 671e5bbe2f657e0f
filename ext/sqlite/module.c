// The one sqlite3_module, which serves every Table.
#include "sqlite/module.h"

#include <stdlib.h>

#include "sqlite/guard.h"
#include "sqlite/literals.h"
#include "sqlite/plan.h"
#include "sqlite/runs.h"

enum { ROW_BITS = 40 }; // of the ordinal; a table with more rows in a group has only one group

typedef struct {
  Connection *connection;
  const Table *table;
} Registration;

typedef struct {
  sqlite3_vtab base;
  Connection *connection;
  Layout layout;
  Arena arena;
  const char *schema, *name; // the schema is NULL for a table-valued function
  uint64_t guarded_run;      // the last statement that the guard let through
  bool has_foreign_url;      // among its arguments, which came with the database
} VirtualTable;

typedef struct Cursor {
  sqlite3_vtab_cursor base;
  Statement *statement; // from its first plan on
  Scan *scan;
  sqlite3_value *given[MAX_ARGUMENTS]; // to be echoed exactly
} Cursor;

static VirtualTable *table_of(const Cursor *cursor) { return (VirtualTable *)cursor->base.pVtab; }

static int report(sqlite3_vtab *table, const Error *error) {
  sqlite3_free(table->zErrMsg);
  table->zErrMsg = error_message(error);
  return error_code(error);
}

// `source = 'x'` gives `'x'`.
static Text without_name(Text typed, const char *name) {
  Text rest = typed;
  if (!text_take(&rest, name)) return typed;
  rest = text_trim(rest);
  return text_take(&rest, "=") ? text_trim(rest) : typed;
}

// CREATE VIRTUAL TABLE passes its arguments as they were typed: `'it''s'`, or `source = 'x'`.
static bool keep_argument(Arena *arena, const char *name, Text typed, Argument *argument,
                          Error *error) {
  typed = without_name(typed, name);
  char quote = *typed.data;
  bool is_quoted = typed.size >= 2 && strchr("'\"`", quote) && typed.data[typed.size - 1] == quote;
  if (is_quoted) typed = (Text){typed.data + 1, typed.size - 2};
  char *text = NEW(arena, char, typed.size + 1, error);
  if (!text) return false;
  size_t size = 0;
  for (size_t i = 0; i < typed.size; i++) {
    text[size++] = typed.data[i];
    if (is_quoted && typed.data[i] == quote) i++;
  }
  argument->text = (Text){text, size};
  return true;
}

static bool lay_out(VirtualTable *self, const Table *table, int n_given, const char *const *given,
                    Error *error) {
  Layout *layout = &self->layout;
  layout->table = table;
  while (layout->n_arguments < MAX_ARGUMENTS && table->arguments[layout->n_arguments])
    layout->n_arguments++;
  for (size_t i = 0; i < MAX_COLUMN_LISTS; i++)
    for (const Column *column = table->columns[i]; column && column->name; column++)
      layout->columns[layout->n_columns++] = column;
  if (n_given > layout->n_arguments || (n_given && n_given < table->n_required))
    return misuse(error, "%s takes %d to %d arguments", table->name, table->n_required,
                  layout->n_arguments);
  for (int i = 0; i < n_given; i++) {
    if (!keep_argument(&self->arena, table->arguments[i], text_of(given[i]), &layout->stored[i],
                       error))
      return false;
    if (!guard_note_argument(self->connection, given[i], error)) return false;
    self->has_foreign_url |= guard_distrusts_argument(self->connection, given[i]);
  }
  return true;
}

// FULL JOIN and OR tell rows apart by the key, so it must be the same under every plan.
static int declare(sqlite3 *db, const Layout *layout) {
  const char *const *arguments = layout->table->arguments;
  sqlite3_str *sql = sqlite3_str_new(db);
  sqlite3_str_appendall(sql, "CREATE TABLE x(");
  for (int i = 0; i < layout->n_arguments; i++)
    sqlite3_str_appendf(sql, "\"%w\" HIDDEN, ", arguments[i]);
  for (int i = 0; i < layout->n_columns; i++)
    sqlite3_str_appendf(sql, "\"%w\" %s%s, ", layout->columns[i]->name, layout->columns[i]->type,
                        layout->columns[i]->is_hidden ? " HIDDEN" : "");
  sqlite3_str_appendall(sql, "ordinal INTEGER HIDDEN, PRIMARY KEY(");
  for (int i = 0; i < layout->n_arguments; i++) sqlite3_str_appendf(sql, "\"%w\", ", arguments[i]);
  sqlite3_str_appendall(sql, "ordinal)) WITHOUT ROWID");
  char *text = sqlite3_str_finish(sql);
  int status = text ? sqlite3_declare_vtab(db, text) : SQLITE_NOMEM;
  sqlite3_free(text);
  // A database from elsewhere must not read files through a view or a trigger.
  return status == SQLITE_OK ? sqlite3_vtab_config(db, SQLITE_VTAB_DIRECTONLY) : status;
}

static int disconnect(sqlite3_vtab *base) {
  VirtualTable *self = (VirtualTable *)base;
  arena_free(&self->arena);
  free(self);
  return SQLITE_OK;
}

// SQLite connects a function as if it were a table of the module's name in `main`.
static bool keep_name(VirtualTable *self, const char *schema, const char *name, Error *error) {
  self->name = path_with(&self->arena, text_of(name), "", error);
  if (!self->name) return false;
  if (sqlite3_stricmp(name, self->layout.table->name) == 0 && !strcmp(schema, "main")) return true;
  self->schema = path_with(&self->arena, text_of(schema), "", error);
  return self->schema;
}

// Opens no file: if this failed, the table could not even be dropped.
static int connect_table(sqlite3 *db, void *context, int argc, const char *const *argv,
                         sqlite3_vtab **out, char **message) {
  enum { SCHEMA = 1, NAME, FIRST_GIVEN };
  const Registration *registration = context;
  VirtualTable *self = calloc(1, sizeof *self);
  if (!self) return SQLITE_NOMEM;
  self->connection = registration->connection;
  Error error;
  bool ok = lay_out(self, registration->table, argc - FIRST_GIVEN, argv + FIRST_GIVEN, &error) &&
            keep_name(self, argv[SCHEMA], argv[NAME], &error);
  int status = ok ? declare(db, &self->layout) : SQLITE_ERROR;
  if (!ok) *message = error_message(&error);
  if (status == SQLITE_OK)
    *out = &self->base;
  else
    disconnect(&self->base);
  return status;
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
  VirtualTable *self = (VirtualTable *)base;
  return plan_query(&self->layout, connection_preparation(self->connection), info);
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
  Error error;
  Cursor *cursor = allocate(sizeof *cursor, &error);
  if (!cursor) return report(base, &error);
  *cursor = (Cursor){.base.pVtab = base};
  Connection *connection = table_of(cursor)->connection;
  connection->has_run_since = true;
  connection->just_opened = cursor;
  *out = &cursor->base;
  return SQLITE_OK;
}

static void leave_statement(Cursor *cursor) {
  if (cursor->scan) statement_park(cursor->statement, cursor->scan);
  statement_release(cursor->statement);
  cursor->scan = NULL;
  cursor->statement = NULL;
}

// For each run of a subquery, SQLite may open a new cursor and then close the old one. The new one
// has no plan yet, and must keep the statement's files meanwhile.
static void pass_statement_on(Cursor *closing) {
  Connection *connection = table_of(closing)->connection;
  Cursor *successor = connection->just_opened;
  connection->just_opened = NULL;
  if (!successor || !closing->statement || successor->base.pVtab != closing->base.pVtab) return;
  successor->statement = closing->statement;
  successor->statement->references++;
}

static int close_cursor(sqlite3_vtab_cursor *base) {
  Cursor *cursor = (Cursor *)base;
  pass_statement_on(cursor);
  leave_statement(cursor);
  for (int i = 0; i < MAX_ARGUMENTS; i++) sqlite3_value_free(cursor->given[i]);
  free(cursor);
  return SQLITE_OK;
}

static bool join_statement(Cursor *cursor, int preparation, Error *error) {
  VirtualTable *self = table_of(cursor);
  self->connection->just_opened = NULL;
  if (!cursor->statement || cursor->statement->preparation != preparation) {
    leave_statement(cursor);
    cursor->statement = statement_join(self->connection, preparation, error);
    if (!cursor->statement) return false;
  }
  connection_enter(self->connection, cursor->statement);
  if (self->guarded_run == cursor->statement->serial) return true;
  if (self->has_foreign_url)
    return misuse(
        error,
        "unsafe use of %s: it is a stored table that names a URL, and a database must not "
        "make requests with your credentials. Give the URL to %s(...) yourself",
        self->name, self->layout.table->name);
  if (!guard_table(self->connection, self->schema, self->name, error)) return false;
  self->guarded_run = cursor->statement->serial;
  return true;
}

// Giving no rows would read as a verdict on the other source.
static bool check_is_stored_argument(const VirtualTable *self, int index, sqlite3_value *value,
                                     Error *error) {
  Text stored = self->layout.stored[index].text, given;
  if (!value_text(value, &given, error)) return false;
  if (given.data && text_equal(given, stored)) return true;
  const Table *table = self->layout.table;
  return misuse(error, "the table '%s' was made with the %s '%s'; for another, call %s(...)",
                self->name, table->arguments[index], shown_source(stored).text, table->name);
}

static bool take_argument(Cursor *cursor, int index, sqlite3_value *value, Argument *argument,
                          Error *error) {
  const Table *table = table_of(cursor)->layout.table;
  if (!value)
    return argument->text.data || index >= table->n_required ||
           misuse(error, "%s needs its argument `%s`", table->name, table->arguments[index]);
  if (argument->text.data) return check_is_stored_argument(table_of(cursor), index, value, error);
  // Giving no rows would make a FULL JOIN drop rows silently.
  int type = sqlite3_value_type(value);
  if (type == SQLITE_NULL)
    return misuse(error, "the argument `%s` of %s is NULL", table->arguments[index], table->name);
  argument->is_blob = type == SQLITE_BLOB;
  sqlite3_value **given = &cursor->given[index];
  if (!value_text(value, &argument->text, error)) return false;
  if (*given && sqlite3_value_type(*given) == type && cursor->scan &&
      text_equal(cursor->scan->arguments[index].text, argument->text))
    return true;
  sqlite3_value_free(*given);
  *given = sqlite3_value_dup(value);
  return *given || fail_memory(error);
}

static bool choose_scan(Cursor *cursor, const Argument *arguments, Error *error) {
  Statement *statement = cursor->statement;
  const Table *table = table_of(cursor)->layout.table;
  if (scan_is_for(cursor->scan, table, arguments)) return true;
  scan_free(cursor->scan);
  for (size_t i = 0; i < MAX_PARKED_SCANS; i++) {
    if (!scan_is_for(statement->parked[i], table, arguments)) continue;
    cursor->scan = statement->parked[i];
    statement->parked[i] = NULL;
    return true;
  }
  cursor->scan = scan_new(statement, table, arguments, error);
  return cursor->scan;
}

static bool check_spelling(const VirtualTable *self, const char *plan, sqlite3_value **values,
                           Error *error) {
  if (plan_check_spelling(&self->layout, plan, values, error)) return true;
  return !error_is_fatal(error) && literals_may_be_for_others(self->connection->db, self->name);
}

static bool vouch(const Cursor *cursor, bool ok, Error *error) {
  return snapshot_vouch(&cursor->statement->snapshot, ok, error);
}

static bool start_cursor(Cursor *cursor, int flags, const char *plan, sqlite3_value **values,
                         Error *error) {
  const Layout *layout = &table_of(cursor)->layout;
  if (!check_spelling(table_of(cursor), plan, values, error)) return false;
  if (!join_statement(cursor, plan_preparation(flags), error)) return false;
  sqlite3_value *given[MAX_ARGUMENTS] = {0};
  Selection selection;
  if (!plan_follow(layout, flags, plan, values, given, &selection, error)) return false;
  Argument arguments[MAX_ARGUMENTS];
  memcpy(arguments, layout->stored, sizeof arguments);
  for (int i = 0; i < MAX_ARGUMENTS; i++)
    if (!take_argument(cursor, i, given[i], &arguments[i], error)) return false;
  bool ok = choose_scan(cursor, arguments, error) && scan_start(cursor->scan, selection, error);
  return vouch(cursor, ok, error);
}

static int filter(sqlite3_vtab_cursor *base, int flags, const char *plan, int n_values,
                  sqlite3_value **values) {
  (void)n_values;
  Error error;
  if (start_cursor((Cursor *)base, flags, plan, values, &error)) return SQLITE_OK;
  return report(base->pVtab, &error);
}

static int next(sqlite3_vtab_cursor *base) {
  Cursor *cursor = (Cursor *)base;
  Error error;
  connection_enter(table_of(cursor)->connection, cursor->statement);
  bool ok = scan_next(cursor->scan, &error);
  return vouch(cursor, ok, &error) ? SQLITE_OK : report(base->pVtab, &error);
}

static int is_at_end(sqlite3_vtab_cursor *base) { return ((Cursor *)base)->scan->is_done; }

static bool read_column(Cursor *cursor, int index, sqlite3_context *out, Error *error) {
  const Layout *layout = &table_of(cursor)->layout;
  Scan *scan = cursor->scan;
  connection_enter(table_of(cursor)->connection, cursor->statement);
  if (index < layout->n_arguments) {
    if (!cursor->given[index] || !scan->arguments[index].text.data)
      return result_text(out, scan->arguments[index].text);
    sqlite3_result_value(out, cursor->given[index]);
    return true;
  }
  index -= layout->n_arguments;
  if (index == layout->n_columns)
    return result_count(out, (uint64_t)scan->group << ROW_BITS | scan->row);
  const Column *column = layout->columns[index];
  Text key = {0};
  return column->read ? column->read(scan, out, error)
                      : column->key(scan, &key, error) && result_text(out, key);
}

static int column(sqlite3_vtab_cursor *base, sqlite3_context *out, int index) {
  Error error;
  bool ok = read_column((Cursor *)base, index, out, &error);
  if (vouch((Cursor *)base, ok, &error)) return SQLITE_OK;
  result_error(out, &error);
  return error_code(&error);
}

// xCreate and xConnect are one function, so that each table also works as a function.
static const sqlite3_module module = {
    .xCreate = connect_table,
    .xConnect = connect_table,
    .xBestIndex = best_index,
    .xDisconnect = disconnect,
    .xDestroy = disconnect,
    .xOpen = open_cursor,
    .xClose = close_cursor,
    .xFilter = filter,
    .xNext = next,
    .xEof = is_at_end,
    .xColumn = column,
};

static void unregister(void *context) {
  connection_release(((Registration *)context)->connection);
  free(context);
}

int table_register(Connection *connection, const Table *table) {
  Registration *registration = malloc(sizeof *registration);
  if (!registration) return SQLITE_NOMEM;
  *registration = (Registration){connection, table};
  connection->references++;
  return sqlite3_create_module_v2(connection->db, table->name, &module, registration, unregister);
}
