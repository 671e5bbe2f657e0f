#include "sqlite/literals.h"

static bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

static bool has_word(Text sql, Text word) {
  for (size_t at = 0; at + word.size <= sql.size; at++) {
    size_t end = at + word.size;
    if (at > 0 && is_in_word(sql.data[at - 1])) continue;
    if (end < sql.size && is_in_word(sql.data[end])) continue;
    if (text_equal_folded((Text){sql.data + at, word.size}, word)) return true;
  }
  return false;
}

static bool is_compound(Text sql) {
  static const char *const keywords[] = {"UNION", "EXCEPT", "INTERSECT", "VALUES"};
  for (size_t i = 0; i < COUNT(keywords); i++)
    if (has_word(sql, text_of(keywords[i]))) return true;
  return false;
}

bool literals_may_be_for_others(sqlite3 *db, const char *table) {
  bool is_named = false;
  sqlite3_stmt *statement = sqlite3_next_stmt(db, NULL);
  for (; statement; statement = sqlite3_next_stmt(db, statement)) {
    if (!sqlite3_stmt_busy(statement)) continue;
    Text sql = text_of(sqlite3_sql(statement));
    if (is_compound(sql)) return true;
    is_named |= has_word(sql, text_of(table));
  }
  return !is_named;
}
