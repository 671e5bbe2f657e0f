#include "sqlite/guard.h"

static bool is_word_character(char c) {
  return is_letter(c) || is_digit(c) || c == '_' || (c & 0x80);
}

static bool starts_with_bare(const char *sql, const char *name) {
  size_t size = strlen(name);
  return sqlite3_strnicmp(sql, name, (int)size) == 0 && !is_word_character(sql[size]);
}

// What follows `name` in any of SQLite's four kinds of quotes, within which a closing one is
// written twice; NULL if the SQL starts otherwise.
static const char *after_quoted(const char *sql, const char *name) {
  if (!*sql || !strchr("'\"`[", *sql)) return NULL;
  int closing = *sql == '[' ? ']' : *sql;
  for (sql++; *sql; sql++, name++) {
    if (*sql == closing && sql[1] != closing) return *name ? NULL : sql + 1;
    if (*sql == closing) sql++;
    if (lower_case(*sql) != lower_case(*name)) return NULL;
  }
  return NULL;
}

// Modules differ in how they read `key = value`: FTS5 takes any start of "content", and to FTS4 the
// spaces are part of the value. So any key counts, and the value may start at any of the spaces.
static bool sets_anything_to(const char *sql, const char *name) {
  for (const char *sign = strchr(sql, '='); sign; sign = strchr(sign + 1, '=')) {
    for (const char *value = sign + 1;; value++) {
      if (starts_with_bare(value, name) || after_quoted(value, name)) return true;
      if (!is_space(*value)) break;
    }
  }
  return false;
}

static bool mentions(const char *sql, const char *name) {
  for (const char *at = sql; *at; at++) {
    bool starts_word = at == sql || !is_word_character(at[-1]);
    if (starts_word && starts_with_bare(at, name)) return true;
  }
  return false;
}

static bool is_temp(const char *schema) { return sqlite3_stricmp(schema, "temp") == 0; }

// SQLite's own modules write a table as 'schema'.'name', which people don't. Whether the SQL names
// a stored table so: that one, or with no `name` any.
static bool names_as_a_module_does(sqlite3 *db, const char *sql, const char *name) {
  for (const char *quote = strchr(sql, '\''); quote; quote = strchr(quote + 1, '\'')) {
    for (int i = 0; sqlite3_db_name(db, i); i++) {
      const char *schema = sqlite3_db_name(db, i);
      const char *rest = is_temp(schema) ? NULL : after_quoted(quote, schema);
      if (rest && !strncmp(rest, ".'", 2) && (!name || after_quoted(rest + 1, name))) return true;
    }
  }
  return false;
}

typedef bool SqlTest(sqlite3 *db, const char *sql, const char *name);

static bool any_busy_statement(sqlite3 *db, SqlTest *test, const char *name) {
  sqlite3_stmt *statement = sqlite3_next_stmt(db, NULL);
  for (; statement; statement = sqlite3_next_stmt(db, statement)) {
    const char *sql = sqlite3_stmt_busy(statement) ? sqlite3_sql(statement) : NULL;
    if (sql && test(db, sql, name)) return true;
  }
  return false;
}

// A database can define a table named sqlite_schema, but not one named sqlite_master.
static bool any_in_schema(sqlite3 *db, const char *schema, SqlTest *test, const char *name,
                          bool *is_found, Error *error) {
  char *query = sqlite3_mprintf("SELECT coalesce(sql, ' ') FROM \"%w\".sqlite_master", schema);
  sqlite3_stmt *rows = NULL;
  int status = query ? sqlite3_prepare_v2(db, query, -1, &rows, NULL) : SQLITE_NOMEM;
  while (status == SQLITE_OK) {
    status = sqlite3_step(rows);
    if (status != SQLITE_ROW) break;
    const char *sql = (const char *)sqlite3_column_text(rows, 0);
    if (!sql)
      status = SQLITE_NOMEM;
    else if (!test(db, sql, name))
      status = SQLITE_OK;
  }
  sqlite3_finalize(rows);
  sqlite3_free(query);
  *is_found = status == SQLITE_ROW;
  if (status == SQLITE_ROW || status == SQLITE_DONE) return true;
  if (status == SQLITE_INTERRUPT) return fail(error, FAULT_INTERRUPTED, "interrupted");
  return misuse(error, "cannot tell whether the database '%s' uses %s: %s", schema, name,
                sqlite3_errstr(status));
}

static bool is_virtual_table_on(sqlite3 *db, const char *sql, const char *name) {
  (void)db;
  return text_starts(text_of(sql), "CREATE VIRTUAL TABLE") && sets_anything_to(sql, name);
}

bool guard_table(Connection *connection, const char *schema, const char *name, Error *error) {
  // A virtual table's statement runs inside the user's, so one that runs alone is the user's own.
  if (connection_busy(connection).count == 1) return true;
  // The statement is the surer sign, since a forged database can edit its schema as it runs. The
  // schema is for modules that write their SQL in another way.
  sqlite3 *db = connection->db;
  bool is_stored = !schema || !is_temp(schema);
  bool is_unsafe = is_stored && any_busy_statement(db, names_as_a_module_does, name);
  for (int i = 0; is_stored && !is_unsafe && sqlite3_db_name(db, i); i++) {
    const char *each = sqlite3_db_name(db, i);
    bool can_name_it = schema ? sqlite3_stricmp(each, schema) == 0 : !is_temp(each);
    // Nothing runs from a database that no statement has begun to read.
    if (!can_name_it || sqlite3_txn_state(db, each) == SQLITE_TXN_NONE) continue;
    if (!any_in_schema(db, each, is_virtual_table_on, name, &is_unsafe, error)) return false;
  }
  return !is_unsafe ||
         misuse(error,
                "unsafe use of %s: a stored virtual table leads to it. It can be read only "
                "directly, while no other statement is under way",
                name);
}

static bool is_users_mention(sqlite3 *db, const char *sql, const char *name) {
  return mentions(sql, name) && !names_as_a_module_does(db, sql, NULL);
}

static bool is_modules_call(sqlite3 *db, const char *sql, const char *name) {
  return mentions(sql, name) && names_as_a_module_does(db, sql, NULL);
}

bool guard_function(Connection *connection, const char *name, Error *error) {
  sqlite3 *db = connection->db;
  bool is_users = any_busy_statement(db, is_users_mention, name);
  if (!is_users && !any_in_schema(db, "temp", is_users_mention, name, &is_users, error))
    return false;
  if (is_users && !any_busy_statement(db, is_modules_call, name)) return true;
  return misuse(error, "unsafe use of %s: it is called by something that a database stores", name);
}

// The pragma acts as it is prepared. It would pull the schema from under a running statement, and
// it also switches `writable_schema` off.
void guard_after_loading(Connection *connection) {
  sqlite3 *db = connection->db;
  if (connection_busy(connection).count) return;
  int is_writable = 0;
  sqlite3_db_config(db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, -1, &is_writable);
  sqlite3_stmt *reset = NULL;
  sqlite3_prepare_v2(db, "PRAGMA writable_schema = RESET", -1, &reset, NULL);
  sqlite3_finalize(reset);
  sqlite3_db_config(db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, is_writable, NULL);
}

// A ref may escape any letter of its file's name.
static bool take_maybe_escaped(const char **text, char wanted) {
  const char *at = *text;
  bool is_escape = *at == '%' && hex_value(at[1]) == wanted / 16 && hex_value(at[2]) == wanted % 16;
  if (!is_escape && *at != wanted) return false;
  *text += is_escape ? strlen("%XX") : 1;
  return true;
}

static bool may_lead_to_url(const char *argument) {
  for (const char *start = argument; *start; start++) {
    const char *at = start, *mark = "://";
    while (*mark && take_maybe_escaped(&at, *mark)) mark++;
    if (*mark) continue;
    // Another scheme may end as this one does, but none that is read.
    if (!text_ends((Text){argument, (size_t)(start - argument)}, "file")) return true;
  }
  return false;
}

static bool is_users_creation(sqlite3 *db, const char *sql, const char *argument) {
  return mentions(sql, "VIRTUAL") && strstr(sql, argument) &&
         !names_as_a_module_does(db, sql, NULL);
}

bool guard_distrusts_argument(const Connection *connection, const char *argument) {
  return may_lead_to_url(argument) && !name_index_find(&connection->given_urls, text_of(argument));
}

// A table is made while its statement runs, and a stored one is connected as a statement is
// prepared.
bool guard_note_argument(Connection *connection, const char *argument, Error *error) {
  if (!guard_distrusts_argument(connection, argument)) return true;
  if (!any_busy_statement(connection->db, is_users_creation, argument)) return true;
  Text kept;
  return arena_text(&connection->arena, text_of(argument), &kept, error) &&
         name_index_add(&connection->given_urls, &connection->arena, kept, 0, error);
}
