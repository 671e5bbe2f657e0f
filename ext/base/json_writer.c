// yajl's generator is not used: it stops at 128 levels, fewer than the parser lets in.
#include "base/json.h"

static void write_escape(Buffer *out, uint8_t byte) {
  switch (byte) {
  case '"': buffer_add_text(out, TEXT("\\\"")); break;
  case '\\': buffer_add_text(out, TEXT("\\\\")); break;
  case '\b': buffer_add_text(out, TEXT("\\b")); break;
  case '\f': buffer_add_text(out, TEXT("\\f")); break;
  case '\n': buffer_add_text(out, TEXT("\\n")); break;
  case '\r': buffer_add_text(out, TEXT("\\r")); break;
  case '\t': buffer_add_text(out, TEXT("\\t")); break;
  default: buffer_printf(out, "\\u%04X", byte);
  }
}

void json_write_string(Buffer *out, Text string) {
  buffer_add_byte(out, '"');
  size_t n_written = 0;
  for (size_t i = 0; i < string.size; i++) {
    uint8_t byte = (uint8_t)string.data[i];
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    buffer_add(out, string.data + n_written, i - n_written);
    write_escape(out, byte);
    n_written = i + 1;
  }
  if (n_written < string.size) buffer_add_text(out, text_from(string, n_written));
  buffer_add_byte(out, '"');
}

static void write_children(Buffer *out, const Json *parent) {
  bool is_object = parent->kind == JSON_OBJECT;
  buffer_add_byte(out, is_object ? '{' : '[');
  for (const Json *child = json_first(parent); child; child = child->next) {
    if (is_object) {
      json_write_string(out, child->key);
      buffer_add_byte(out, ':');
    }
    json_write(out, child);
    if (child->next) buffer_add_byte(out, ',');
  }
  buffer_add_byte(out, is_object ? '}' : ']');
}

void json_write(Buffer *out, const Json *value) {
  switch (value->kind) {
  case JSON_NULL: buffer_add_text(out, TEXT("null")); break;
  case JSON_BOOLEAN: buffer_add_text(out, value->boolean ? TEXT("true") : TEXT("false")); break;
  case JSON_INTEGER: buffer_add_decimal(out, value->integer); break;
  case JSON_REAL: buffer_add_double(out, value->real); break;
  case JSON_STRING: json_write_string(out, value->string); break;
  case JSON_ARRAY:
  case JSON_OBJECT: write_children(out, value); break;
  }
}

static void write_lines(Buffer *out, const Json *value, int indent) {
  enum { STEP = 2 };
  if (value->kind != JSON_OBJECT || value->count == 0) {
    json_write(out, value);
    return;
  }
  buffer_add_byte(out, '{');
  for (const Json *member = json_first(value); member; member = member->next) {
    buffer_printf(out, "\n%*s", indent + STEP, "");
    json_write_string(out, member->key);
    buffer_add_text(out, TEXT(": "));
    write_lines(out, member, indent + STEP);
    if (member->next) buffer_add_byte(out, ',');
  }
  buffer_printf(out, "\n%*s}", indent, "");
}

void json_write_indented(Buffer *out, const Json *value) {
  write_lines(out, value, 0);
  buffer_add_byte(out, '\n');
}

bool json_to_text(const Json *value, Arena *arena, Text *text, Error *error) {
  Buffer written = {0};
  json_write(&written, value);
  bool ok = buffer_ok(&written, error) && arena_text(arena, buffer_text(&written), text, error);
  buffer_free(&written);
  return ok;
}
