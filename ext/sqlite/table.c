// The one sqlite3_module, which serves every Table.
#include <stdlib.h>

#include "sqlite/plan.h"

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
} VirtualTable;

typedef struct {
  sqlite3_vtab_cursor base;
  Scan *scan;
  sqlite3_value *given[MAX_ARGUMENTS]; // to be echoed exactly
} Cursor;

static VirtualTable *table_of(const Cursor *cursor) { return (VirtualTable *)cursor->base.pVtab; }

static int report(sqlite3_vtab *table, const Error *error) {
  sqlite3_free(table->zErrMsg);
  table->zErrMsg = error_message(error);
  return error_code(error);
}

// CREATE VIRTUAL TABLE passes its arguments as they were typed: `'it''s'`, or `source = 'x'`.
static bool keep_argument(Arena *arena, const char *name, Text typed, Argument *argument,
                          Error *error) {
  Text rest = typed;
  if (text_take(&rest, name) && text_starts(rest = text_trim(rest), "="))
    typed = text_trim(text_from(rest, 1));
  char *text = NEW(arena, char, typed.size + 1, error), quote = *typed.data;
  if (!text) return false;
  bool is_quoted = typed.size >= 2 && strchr("'\"`", quote) && typed.data[typed.size - 1] == quote;
  size_t size = 0;
  for (size_t i = is_quoted; i < typed.size - is_quoted;
       i += is_quoted && typed.data[i] == quote ? 2 : 1)
    text[size++] = typed.data[i];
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
  for (int i = 0; i < n_given; i++)
    if (!keep_argument(&self->arena, table->arguments[i], text_of(given[i]), &layout->stored[i],
                       error))
      return false;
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

// Opens no file: if this failed, the table could not even be dropped.
static int connect_table(sqlite3 *db, void *context, int argc, const char *const *argv,
                         sqlite3_vtab **out, char **message) {
  enum { FIRST_GIVEN = 3 };
  const Registration *registration = context;
  VirtualTable *self = calloc(1, sizeof *self);
  if (!self) return SQLITE_NOMEM;
  self->connection = registration->connection;
  Error error;
  bool ok = lay_out(self, registration->table, argc - FIRST_GIVEN, argv + FIRST_GIVEN, &error);
  int status = ok ? declare(db, &self->layout) : SQLITE_ERROR;
  if (!ok) *message = error_message(&error);
  if (status == SQLITE_OK)
    *out = &self->base;
  else
    disconnect(&self->base);
  return status;
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
  Error error;
  int status = plan_query(&((VirtualTable *)base)->layout, info, &error);
  return status == SQLITE_ERROR ? report(base, &error) : status;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
  Error error;
  Cursor *cursor = allocate(sizeof *cursor, &error);
  if (!cursor || !connection_open_cursor(((VirtualTable *)base)->connection, &error)) {
    free(cursor);
    return report(base, &error);
  }
  *cursor = (Cursor){0};
  *out = &cursor->base;
  return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base) {
  Cursor *cursor = (Cursor *)base;
  connection_close_cursor(table_of(cursor)->connection, cursor->scan);
  for (int i = 0; i < MAX_ARGUMENTS; i++) sqlite3_value_free(cursor->given[i]);
  free(cursor);
  return SQLITE_OK;
}

static bool take_argument(Cursor *cursor, int index, sqlite3_value *value, Argument *argument,
                          Error *error) {
  const Table *table = table_of(cursor)->layout.table;
  if (!value)
    return argument->text.data || index >= table->n_required ||
           misuse(error, "%s needs its argument `%s`", table->name, table->arguments[index]);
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
  return (*given = sqlite3_value_dup(value)) || fail_memory(error);
}

static bool choose_scan(Cursor *cursor, const Argument *arguments, Error *error) {
  Connection *connection = table_of(cursor)->connection;
  const Table *table = table_of(cursor)->layout.table;
  if (scan_is_for(cursor->scan, table, arguments)) return true;
  scan_free(cursor->scan);
  for (size_t i = 0; i < MAX_PARKED_SCANS; i++) {
    if (!scan_is_for(connection->parked[i], table, arguments)) continue;
    cursor->scan = connection->parked[i];
    connection->parked[i] = NULL;
    return true;
  }
  return (cursor->scan = scan_new(connection, table, arguments, error));
}

static int filter(sqlite3_vtab_cursor *base, int flags, const char *plan, int n_values,
                  sqlite3_value **values) {
  (void)n_values;
  Cursor *cursor = (Cursor *)base;
  const Layout *layout = &table_of(cursor)->layout;
  sqlite3_value *given[MAX_ARGUMENTS] = {0};
  Argument arguments[MAX_ARGUMENTS];
  Selection selection;
  Error error;
  table_of(cursor)->connection->has_just_closed = false;
  memcpy(arguments, layout->stored, sizeof arguments);
  bool ok = plan_follow(layout, flags, plan, values, given, &selection, &error);
  for (int i = 0; ok && i < MAX_ARGUMENTS; i++)
    ok = take_argument(cursor, i, given[i], &arguments[i], &error);
  return ok && choose_scan(cursor, arguments, &error) && scan_start(cursor->scan, selection, &error)
             ? SQLITE_OK
             : report(base->pVtab, &error);
}

static int next(sqlite3_vtab_cursor *base) {
  Error error;
  return scan_next(((Cursor *)base)->scan, &error) ? SQLITE_OK : report(base->pVtab, &error);
}

static int is_at_end(sqlite3_vtab_cursor *base) { return ((Cursor *)base)->scan->is_done; }

static bool read_column(Cursor *cursor, int index, sqlite3_context *out, Error *error) {
  const Layout *layout = &table_of(cursor)->layout;
  Scan *scan = cursor->scan;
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
  if (read_column((Cursor *)base, index, out, &error)) return SQLITE_OK;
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
