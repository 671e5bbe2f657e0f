#include "format/flax/keys.h"

#include <math.h>

#include "base/bounds.h"

enum { EXTENSION_TUPLE = 4 };

bool flax_read_key(Stream *stream, Buffer *name, Error *error) {
  uint64_t offset = stream->at;
  MsgpackToken key;
  if (!msgpack_next(stream, &key, error)) return false;
  if (key.kind == MSGPACK_STRING || key.kind == MSGPACK_BINARY) {
    if (!stream_has(stream, key.size, error)) return false;
    if (name->size + key.size > MAX_NAME_BYTES)
      return fail(error, FAULT_LIMIT, "a name is longer than the limit of 64 KiB");
    return key.size == 0 || stream_append(stream, key.size, name, error);
  }
  if (key.kind == MSGPACK_UNSIGNED)
    buffer_printf(name, "%" PRIu64, key.natural);
  else if (key.kind == MSGPACK_SIGNED)
    buffer_add_decimal(name, key.integer);
  else if (key.kind == MSGPACK_BOOLEAN)
    buffer_add_text(name, key.natural ? TEXT("True") : TEXT("False"));
  else if (key.kind == MSGPACK_REAL && isfinite(key.real))
    buffer_add_double(name, key.real);
  else
    return malformed(error, "the key at offset %" PRIu64 " is neither text nor a number", offset);
  return buffer_ok(name, error);
}

bool flax_next_value(Stream *stream, int depth, MsgpackToken *token, Error *error) {
  if (depth > MAX_NESTING)
    return fail(error, FAULT_LIMIT, "it is nested deeper than the limit of %d", MAX_NESTING);
  if (!msgpack_next(stream, token, error)) return false;
  if (token->kind != MSGPACK_EXTENSION || token->extension != EXTENSION_TUPLE) return true;
  token->kind = MSGPACK_ARRAY;
  return msgpack_expect(stream, MSGPACK_ARRAY, "a tuple's items", &token->size, error);
}

bool flax_take_placeholder(Text *string) {
  return text_take(string, "PLACEHOLDER://") || text_take(string, "//GDAPlaceholder:");
}
