// SQLite's interface for extensions, and moving our values and errors across it.
#pragma once

#include <sqlite3ext.h>

#include "base/buffer.h"
#include "base/error.h"
#include "model/shape.h"

SQLITE_EXTENSION_INIT3

// A number is taken as its text. `data` is NULL for SQL's NULL.
bool value_text(sqlite3_value *value, Text *text, Error *error);
// The text of a value that is 0 or more, and whole, though it may have been a REAL.
bool parse_whole_number(Text text, uint64_t *number);

// These return true, to end a column's function with. What is absent or unknown gives NULL.
bool result_text(sqlite3_context *out, Text text);
bool result_string(sqlite3_context *out, const char *string);
bool result_count(sqlite3_context *out, uint64_t count);
bool result_real(sqlite3_context *out, double value);

// Frees the buffer.
bool result_buffer(sqlite3_context *out, Buffer *text, Error *error);
bool result_shape(sqlite3_context *out, Shape shape, Error *error);

// As valid UTF-8, from sqlite3_malloc.
char *error_message(const Error *error);
int error_code(const Error *error);
void result_error(sqlite3_context *out, const Error *error);
