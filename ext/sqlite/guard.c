#include "sqlite/guard.h"

static bool is_word_character(char c) {
  return is_letter(c) || is_digit(c) || c == '_' || (c & 0x80);
}

static bool starts_with_bare(const char *sql, const char *name) {
  size_t size = strlen(name);
  return sqlite3_strnicmp(sql, name, (int)size) == 0 && !is_word_character(sql[size]);
}

// In any of SQLite's four kinds of quotes, within which a closing one is written twice.
static bool starts_with_quoted(const char *sql, const char *name) {
  if (!*sql || !strchr("'\"`[", *sql)) return false;
  int closing = *sql == '[' ? ']' : *sql;
  for (sql++; *sql; sql++, name++) {
    if (*sql == closing && sql[1] != closing) break;
    if (*sql == closing) sql++;
    if (lower_case(*sql) != lower_case(*name)) return false;
  }
  return *name == '\0';
}

// Modules differ in how they read `key = value`: FTS5 takes any start of "content", and to FTS4 the
// spaces are part of the value. So any key counts, and the value may start at any of the spaces.
static bool sets_anything_to(const char *sql, const char *name) {
  for (const char *sign = strchr(sql, '='); sign; sign = strchr(sign + 1, '=')) {
    for (const char *value = sign + 1;; value++) {
      if (starts_with_bare(value, name) || starts_with_quoted(value, name)) return true;
      if (!is_space(*value)) break;
    }
  }
  return false;
}

// A shadow table is named OWNER_content, or the like. The owner's name is looked for in its SQL,
// since that is what SQLite goes by.
static bool may_own(const char *sql, const char *owner) {
  for (const char *at = sql; *at; at++) {
    bool starts_word = at == sql || !is_word_character(at[-1]);
    if (starts_with_quoted(at, owner) || (starts_word && starts_with_bare(at, owner))) return true;
  }
  return false;
}

// The length of the owner's name, if `name` could be that of a shadow table; else -1.
static int owner_length(const char *name) {
  static const char *const endings[] = {"_content", "_data",     "_idx",    "_docsize",
                                        "_config",  "_segments", "_segdir", "_stat",
                                        "_node",    "_rowid",    "_parent"};
  for (size_t i = 0; i < COUNT(endings); i++)
    if (text_ends_folded(text_of(name), endings[i]))
      return (int)(strlen(name) - strlen(endings[i]));
  return -1;
}

typedef struct {
  const char *name;
  const char *owner; // NULL unless the name could be a shadow table's
  // Whether the object that this SQL creates may use it.
  bool (*leads_to)(const char *sql, const char *name, const char *owner);
  const char *danger;
} Guarded;

// Returns SQLITE_ROW if anything in the schema leads to it, and SQLITE_DONE if nothing does. A
// database can define a table named sqlite_schema, but not one named sqlite_master.
static int find_route(sqlite3 *db, const char *schema, const Guarded *guarded) {
  char *query =
      sqlite3_mprintf("SELECT sql FROM \"%w\".sqlite_master WHERE sql IS NOT NULL", schema);
  sqlite3_stmt *rows = NULL;
  int status = query ? sqlite3_prepare_v2(db, query, -1, &rows, NULL) : SQLITE_NOMEM;
  while (status == SQLITE_OK) {
    status = sqlite3_step(rows);
    if (status != SQLITE_ROW) break;
    const char *sql = (const char *)sqlite3_column_text(rows, 0);
    if (!sql && sqlite3_errcode(db) == SQLITE_NOMEM)
      status = SQLITE_NOMEM;
    else if (!sql || !guarded->leads_to(sql, guarded->name, guarded->owner))
      status = SQLITE_OK;
  }
  sqlite3_finalize(rows);
  sqlite3_free(query);
  return status;
}

static bool check_schema(sqlite3 *db, const char *schema, const Guarded *guarded, Error *error) {
  int status = find_route(db, schema, guarded);
  if (status == SQLITE_DONE) return true;
  if (status == SQLITE_INTERRUPT) return fail(error, FAULT_INTERRUPTED, "interrupted");
  if (status == SQLITE_ROW)
    return misuse(error, "unsafe use of %s: the database '%s' stores %s", guarded->name, schema,
                  guarded->danger);
  return misuse(error, "cannot tell whether the database '%s' uses %s: %s", schema, guarded->name,
                sqlite3_errstr(status));
}

// `temp` is the user's own, and nothing runs from a database that no statement has begun to read.
static bool check_schemas(sqlite3 *db, const char *only, const Guarded *guarded, Error *error) {
  for (int i = 0; sqlite3_db_name(db, i); i++) {
    const char *schema = sqlite3_db_name(db, i);
    if (sqlite3_stricmp(schema, "temp") == 0) continue;
    if (only && sqlite3_stricmp(schema, only) != 0) continue;
    if (sqlite3_txn_state(db, schema) == SQLITE_TXN_NONE) continue;
    if (!check_schema(db, schema, guarded, error)) return false;
  }
  return true;
}

static bool may_read(const char *sql, const char *name, const char *owner) {
  if (sqlite3_strlike("%virtual%", sql, 0) != 0) return false;
  return sets_anything_to(sql, name) || (owner && may_own(sql, owner));
}

bool guard_table(Connection *connection, const char *schema, const char *name, Error *error) {
  // A virtual table's statement runs inside the user's, so one that runs alone is the user's own.
  if (connection_busy(connection).count == 1) return true;
  int length = owner_length(name);
  char *owner = length < 0 ? NULL : sqlite3_mprintf("%.*s", length, name);
  if (length >= 0 && !owner) return fail_memory(error);
  Guarded guarded = {name, owner, may_read,
                     "a virtual table that leads to it. It can be read only directly, while no "
                     "other statement is under way"};
  bool ok = check_schemas(connection->db, schema, &guarded, error);
  sqlite3_free(owner);
  return ok;
}

// The name may be in quotes, and a comment may come before the parenthesis.
static bool may_call(const char *sql, const char *name, const char *owner) {
  (void)owner;
  // SQLite marks all that is in these, whenever it reads them.
  if (text_starts(text_of(sql), "CREATE VIEW ") || text_starts(text_of(sql), "CREATE TRIGGER "))
    return false;
  for (const char *at = sql; *at; at++) {
    if (!starts_with_bare(at, name)) continue;
    const char *next = at + strlen(name);
    while (*next && !is_word_character(*next) && !strchr("(/-,)", *next)) next++;
    // A byte order mark is a space to SQLite.
    if (*next && (strchr("(/-", *next) || (*next & 0x80))) return true;
  }
  return false;
}

bool guard_function(Connection *connection, const char *name, Error *error) {
  Guarded guarded = {name, NULL, may_call, "a table or an index that calls it"};
  return check_schemas(connection->db, NULL, &guarded, error);
}
