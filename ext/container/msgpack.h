// MessagePack, one token at a time, so that large values are skipped and never held.
#pragma once

#include "io/stream.h"

typedef enum {
  MSGPACK_NIL,
  MSGPACK_BOOLEAN,
  MSGPACK_UNSIGNED,
  MSGPACK_SIGNED,
  MSGPACK_REAL,
  MSGPACK_STRING,    // `size` bytes follow
  MSGPACK_BINARY,    // the same
  MSGPACK_EXTENSION, // the same
  MSGPACK_ARRAY,     // `size` values follow
  MSGPACK_MAP,       // `size` keys follow, each with its value
} MsgpackKind;

typedef struct {
  MsgpackKind kind;
  int extension; // its type
  union {
    uint64_t size, natural; // a boolean is a `natural`
    int64_t integer;
    double real;
  };
} MsgpackToken;

// Leaves the stream at whatever follows the token, which may not all be there.
bool msgpack_next(Stream *stream, MsgpackToken *token, Error *error);
// The same, but a token of another kind is an error that names `what` it should have been.
bool msgpack_expect(Stream *stream, MsgpackKind kind, const char *what, uint64_t *size,
                    Error *error);

static inline bool msgpack_has_bytes(MsgpackToken token) {
  return token.kind >= MSGPACK_STRING && token.kind <= MSGPACK_EXTENSION;
}

// Counts a map's keys too.
static inline uint64_t msgpack_count_children(MsgpackToken token) {
  if (token.kind == MSGPACK_MAP) return 2 * token.size;
  return token.kind == MSGPACK_ARRAY ? token.size : 0;
}
