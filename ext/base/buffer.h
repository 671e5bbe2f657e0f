// A growing byte string. A failure to grow sticks: append freely, then call buffer_ok once.
#pragma once

#include "base/error.h"

typedef struct {
  char *data; // from malloc
  size_t size, capacity;
  bool failed;
} Buffer;

// Makes `size` more bytes part of the buffer, for the caller to fill; NULL on failure.
void *buffer_extend(Buffer *buffer, size_t size);
void buffer_add(Buffer *buffer, const void *data, size_t size);
void buffer_add_text(Buffer *buffer, Text text);
void buffer_add_byte(Buffer *buffer, int byte);
void buffer_add_le(Buffer *buffer, uint64_t value, size_t size);
void buffer_add_varint(Buffer *buffer, uint64_t value);
void buffer_add_decimal(Buffer *buffer, int64_t value);
// With as many digits as tell it from other doubles, and a point in any locale. It must be finite.
void buffer_add_double(Buffer *buffer, double value);
PRINTF_LIKE(2) void buffer_printf(Buffer *buffer, const char *format, ...);
void buffer_free(Buffer *buffer);

static inline bool buffer_ok(const Buffer *buffer, Error *error) {
  return !buffer->failed || fail_memory(error);
}

static inline Text buffer_text(const Buffer *buffer) {
  return (Text){buffer->data ? buffer->data : "", buffer->size};
}
