#include "sqlite/api.h"

#include <stdlib.h>

#include "model/tensor.h"

bool value_text(sqlite3_value *value, Text *text, Error *error) {
  int type = sqlite3_value_type(value);
  if (type == SQLITE_BLOB)
    text->data = sqlite3_value_blob(value);
  else
    text->data = (const char *)sqlite3_value_text(value);
  text->size = (size_t)sqlite3_value_bytes(value);
  if (type == SQLITE_BLOB && text->size == 0) text->data = "";
  if (!text->data && type != SQLITE_NULL) return fail_memory(error);
  return true;
}

bool parse_whole_number(Text text, uint64_t *number) {
  text = text_trim(text);
  text_drop(&text, ".0");
  return text_take_number(&text, number) && text.size == 0;
}

bool result_text(sqlite3_context *out, Text text) {
  if (!text.data) return true;
  // Unless SQLite finds a text's end for itself, it copies the text a second time to terminate it.
  char terminated[256];
  if (text.size < sizeof terminated && !memchr(text.data, 0, text.size)) {
    memcpy(terminated, text.data, text.size);
    terminated[text.size] = '\0';
    sqlite3_result_text(out, terminated, -1, SQLITE_TRANSIENT);
  } else {
    sqlite3_result_text64(out, text.data, text.size, SQLITE_TRANSIENT, SQLITE_UTF8);
  }
  return true;
}

bool result_string(sqlite3_context *out, const char *string) {
  return result_text(out, text_of(string));
}

bool result_count(sqlite3_context *out, uint64_t count) {
  if (count != UNKNOWN_SIZE) sqlite3_result_int64(out, (sqlite3_int64)count);
  return true;
}

bool result_real(sqlite3_context *out, double value) {
  sqlite3_result_double(out, value);
  return true;
}

bool result_buffer(sqlite3_context *out, Buffer *text, Error *error) {
  bool ok = buffer_ok(text, error) && result_text(out, buffer_text(text));
  buffer_free(text);
  return ok;
}

bool result_shape(sqlite3_context *out, Shape shape, Error *error) {
  if (shape.rank < 0) return true;
  Buffer text = {0};
  shape_write(&text, shape);
  return result_buffer(out, &text, error);
}

char *error_message(const Error *error) {
  int capacity = 4 * (int)strlen(error->message) + 8;
  char *message = sqlite3_malloc(capacity);
  if (message) text_escape(text_of(error->message), message, (size_t)capacity);
  return message;
}

// SQLITE_NOMEM would lose the message, and with it the name of the file.
int error_code(const Error *error) {
  return error->fault == FAULT_INTERRUPTED ? SQLITE_INTERRUPT : SQLITE_ERROR;
}

void result_error(sqlite3_context *out, const Error *error) {
  char *message = error_message(error);
  sqlite3_result_error(out, message ? message : "out of memory", -1);
  sqlite3_result_error_code(out, error_code(error));
  sqlite3_free(message);
}
