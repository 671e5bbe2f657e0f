// The aggregate tensors_listing(name, value, ...), with which the command takes many rows at once.
// Thousands of tensors differ only in their names, so each kind, which is the rest of a row, is
// given once:
//
//   {"kinds": [["float32", 4], ["int8", 1]], "names": ["a", "b", "c"], "kind_of": [0, 0, 1]}
//
// The result is a BLOB, since names need not be UTF-8. A value is an integer, a text or NULL.
// tensors_sorted_listing gives the names in natural order.
#include <stdlib.h>

#include "base/json.h"
#include "base/name_index.h"
#include "sqlite/shell.h"

typedef struct {
  size_t name_at, name_size; // among the listing's names
  const char *name;          // once they have stopped moving
  size_t kind;
} Row;

typedef struct {
  Arena arena;
  Buffer names;
  Buffer rows; // of Row
  Buffer key;  // the current row's values, as bytes
  NameIndex kind_by_key;
  Buffer kinds; // as JSON, without the outer brackets
} Listing;

static bool add_to_key(Buffer *key, sqlite3_value *value, Error *error) {
  int type = sqlite3_value_type(value);
  Text text = {0};
  if (type != SQLITE_INTEGER && !value_text(value, &text, error)) return false;
  int64_t head[] = {type, type == SQLITE_INTEGER ? sqlite3_value_int64(value) : (int64_t)text.size};
  buffer_add(key, head, sizeof head);
  if (text.size) buffer_add_text(key, text);
  return true;
}

static bool write_value(Buffer *out, sqlite3_value *value, Error *error) {
  if (sqlite3_value_type(value) == SQLITE_INTEGER) {
    buffer_add_decimal(out, sqlite3_value_int64(value));
    return true;
  }
  Text text;
  if (!value_text(value, &text, error)) return false;
  if (text.data)
    json_write_string(out, text);
  else
    buffer_add_text(out, TEXT("null"));
  return true;
}

static bool write_kind(Buffer *out, int n_values, sqlite3_value **values, Error *error) {
  if (out->size) buffer_add_byte(out, ',');
  buffer_add_byte(out, '[');
  for (int i = 0; i < n_values; i++) {
    if (i) buffer_add_byte(out, ',');
    if (!write_value(out, values[i], error)) return false;
  }
  buffer_add_byte(out, ']');
  return buffer_ok(out, error);
}

static bool find_kind(Listing *listing, int n_values, sqlite3_value **values, size_t *kind,
                      Error *error) {
  listing->key.size = 0;
  for (int i = 0; i < n_values; i++)
    if (!add_to_key(&listing->key, values[i], error)) return false;
  if (!buffer_ok(&listing->key, error)) return false;
  Text key = buffer_text(&listing->key);
  const NameEntry *known = name_index_find(&listing->kind_by_key, key);
  *kind = known ? known->value : listing->kind_by_key.entries.count;
  if (known) return true;
  return arena_text(&listing->arena, key, &key, error) &&
         name_index_add(&listing->kind_by_key, &listing->arena, key, *kind, error) &&
         write_kind(&listing->kinds, n_values, values, error);
}

static bool add_row(Listing *listing, int n_values, sqlite3_value **values, Error *error) {
  Text name = {0};
  if (n_values > 0 && !value_text(values[0], &name, error)) return false;
  if (!name.data) return misuse(error, "each row of a listing needs a name");
  Row row = {listing->names.size, name.size, .name = NULL};
  if (!find_kind(listing, n_values - 1, values + 1, &row.kind, error)) return false;
  buffer_add_text(&listing->names, name);
  buffer_add(&listing->rows, &row, sizeof row);
  return buffer_ok(&listing->names, error) && buffer_ok(&listing->rows, error);
}

static void step(sqlite3_context *out, int n_values, sqlite3_value **values) {
  Listing *listing = sqlite3_aggregate_context(out, sizeof *listing);
  Error error;
  bool ok = listing ? add_row(listing, n_values, values, &error) : fail_memory(&error);
  if (!ok) result_error(out, &error);
}

static Text name_of(const Row *row) { return (Text){row->name, row->name_size}; }

// Rows of one name keep their order.
static int compare_rows(const void *first, const void *second) {
  const Row *a = first, *b = second;
  int order = text_compare_natural(name_of(a), name_of(b));
  return order ? order : (a->name_at > b->name_at) - (a->name_at < b->name_at);
}

static void write_listing(Buffer *out, Listing *listing, bool is_sorted) {
  Row *rows = (Row *)listing->rows.data;
  size_t count = listing->rows.size / sizeof *rows;
  for (size_t i = 0; i < count; i++)
    rows[i].name = buffer_text(&listing->names).data + rows[i].name_at;
  if (is_sorted && count > 1) qsort(rows, count, sizeof *rows, compare_rows);

  buffer_add_text(out, TEXT("{\"kinds\":["));
  buffer_add_text(out, buffer_text(&listing->kinds));
  buffer_add_text(out, TEXT("],\"names\":["));
  for (size_t i = 0; i < count; i++) {
    if (i) buffer_add_byte(out, ',');
    json_write_string(out, name_of(&rows[i]));
  }
  buffer_add_text(out, TEXT("],\"kind_of\":["));
  for (size_t i = 0; i < count; i++) {
    if (i) buffer_add_byte(out, ',');
    buffer_add_decimal(out, (int64_t)rows[i].kind);
  }
  buffer_add_text(out, TEXT("]}"));
}

// SQLite calls this after a failed step too.
static void finish(sqlite3_context *out, bool is_sorted) {
  Listing empty = {0};
  Listing *listing = sqlite3_aggregate_context(out, 0);
  if (!listing) listing = &empty;
  Buffer json = {0};
  write_listing(&json, listing, is_sorted);
  arena_free(&listing->arena);
  buffer_free(&listing->names);
  buffer_free(&listing->rows);
  buffer_free(&listing->key);
  buffer_free(&listing->kinds);
  if (json.failed) {
    buffer_free(&json);
    sqlite3_result_error_nomem(out);
    return;
  }
  sqlite3_result_blob64(out, json.data, json.size, free);
}

static void finish_as_given(sqlite3_context *out) { finish(out, false); }
static void finish_sorted(sqlite3_context *out) { finish(out, true); }

int listings_register(sqlite3 *db) {
  enum { ANY_COUNT = -1, FLAGS = SQLITE_UTF8 | SQLITE_DIRECTONLY };
  int status = sqlite3_create_function(db, "tensors_listing", ANY_COUNT, FLAGS, NULL, NULL, step,
                                       finish_as_given);
  if (status != SQLITE_OK) return status;
  return sqlite3_create_function(db, "tensors_sorted_listing", ANY_COUNT, FLAGS, NULL, NULL, step,
                                 finish_sorted);
}
