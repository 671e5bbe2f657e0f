#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void *buffer_extend(Buffer *buffer, size_t size) {
  if (buffer->failed) return NULL;
  if (!buffer->data || size > buffer->capacity - buffer->size) {
    size_t capacity = max_u64(add_capped(buffer->size, size), buffer->capacity * 2 + 64);
    char *grown = capacity <= PTRDIFF_MAX ? realloc(buffer->data, capacity) : NULL;
    if (!grown) {
      buffer->failed = true;
      return NULL;
    }
    buffer->data = grown;
    buffer->capacity = capacity;
  }
  buffer->size += size;
  return buffer->data + buffer->size - size;
}

void buffer_add(Buffer *buffer, const void *data, size_t size) {
  void *space = buffer_extend(buffer, size);
  if (space && size) memcpy(space, data, size);
}

void buffer_add_text(Buffer *buffer, Text text) { buffer_add(buffer, text.data, text.size); }

void buffer_add_byte(Buffer *buffer, int byte) { buffer_add_le(buffer, (uint64_t)byte, 1); }

void buffer_add_le(Buffer *buffer, uint64_t value, size_t size) {
  buffer_add(buffer, &value, size);
}

void buffer_add_varint(Buffer *buffer, uint64_t value) {
  uint8_t bytes[MAX_VARINT_BYTES];
  buffer_add(buffer, bytes, varint_encode(value, bytes));
}

// By hand, since printf would be most of the cost of listing shapes.
void buffer_add_decimal(Buffer *buffer, int64_t value) {
  char digits[20];
  size_t at = sizeof digits;
  uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
  do digits[--at] = (char)('0' + rest % 10);
  while (rest /= 10);
  if (value < 0) digits[--at] = '-';
  buffer_add(buffer, digits + at, sizeof digits - at);
}

void buffer_add_double(Buffer *buffer, double value) {
  char text[40];
  snprintf(text, sizeof text, "%.17g", value);
  const char *at = text + (*text == '-');
  at += strspn(at, "0123456789");
  buffer_add(buffer, text, (size_t)(at - text));
  // Whatever follows the digits, up to the next digit or the exponent, is the locale's point.
  size_t point = strcspn(at, "0123456789e");
  if (point || !*at) buffer_add_text(buffer, *at ? TEXT(".") : TEXT(".0"));
  at += point;
  size_t fraction = strcspn(at, "e");
  buffer_add(buffer, at, fraction);
  if (!at[fraction]) return;
  buffer_add_byte(buffer, 'e');
  buffer_add_decimal(buffer, strtol(at + fraction + 1, NULL, 10));
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *space = buffer_extend(buffer, size);
  if (!space) return;
  va_start(arguments, format);
  vsnprintf(space, size, format, arguments);
  va_end(arguments);
  buffer->size--;
}

void buffer_free(Buffer *buffer) {
  free(buffer->data);
  *buffer = (Buffer){0};
}
