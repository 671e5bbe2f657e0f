// A token's first byte gives its kind. A number or a size is in that byte's low bits, or follows it
// in big-endian order. An extension's type comes last.
#include "container/msgpack.h"

enum {
  FIRST_SMALL_MAP = 0x80,
  FIRST_SMALL_ARRAY = 0x90,
  FIRST_SMALL_STRING = 0xa0,
  FIRST_TABULATED = 0xc0,
  NEVER_USED = 0xc1,
  FIRST_SMALL_NEGATIVE = 0xe0,
};

// From FIRST_TABULATED on: how many bytes the number takes or, with none, the number itself.
static const struct {
  uint8_t kind, width, number;
} tabulated[FIRST_SMALL_NEGATIVE - FIRST_TABULATED] = {
    {MSGPACK_NIL, 0, 0},        {MSGPACK_NIL, 0, 0},       {MSGPACK_BOOLEAN, 0, 0},
    {MSGPACK_BOOLEAN, 0, 1},    {MSGPACK_BINARY, 1, 0},    {MSGPACK_BINARY, 2, 0},
    {MSGPACK_BINARY, 4, 0},     {MSGPACK_EXTENSION, 1, 0}, {MSGPACK_EXTENSION, 2, 0},
    {MSGPACK_EXTENSION, 4, 0},  {MSGPACK_REAL, 4, 0},      {MSGPACK_REAL, 8, 0},
    {MSGPACK_UNSIGNED, 1, 0},   {MSGPACK_UNSIGNED, 2, 0},  {MSGPACK_UNSIGNED, 4, 0},
    {MSGPACK_UNSIGNED, 8, 0},   {MSGPACK_SIGNED, 1, 0},    {MSGPACK_SIGNED, 2, 0},
    {MSGPACK_SIGNED, 4, 0},     {MSGPACK_SIGNED, 8, 0},    {MSGPACK_EXTENSION, 0, 1},
    {MSGPACK_EXTENSION, 0, 2},  {MSGPACK_EXTENSION, 0, 4}, {MSGPACK_EXTENSION, 0, 8},
    {MSGPACK_EXTENSION, 0, 16}, {MSGPACK_STRING, 1, 0},    {MSGPACK_STRING, 2, 0},
    {MSGPACK_STRING, 4, 0},     {MSGPACK_ARRAY, 2, 0},     {MSGPACK_ARRAY, 4, 0},
    {MSGPACK_MAP, 2, 0},        {MSGPACK_MAP, 4, 0},
};

static MsgpackToken small_token(uint64_t first) {
  if (first < FIRST_SMALL_MAP) return (MsgpackToken){.kind = MSGPACK_UNSIGNED, .natural = first};
  if (first < FIRST_SMALL_ARRAY)
    return (MsgpackToken){.kind = MSGPACK_MAP, .size = first - FIRST_SMALL_MAP};
  if (first < FIRST_SMALL_STRING)
    return (MsgpackToken){.kind = MSGPACK_ARRAY, .size = first - FIRST_SMALL_ARRAY};
  if (first < FIRST_TABULATED)
    return (MsgpackToken){.kind = MSGPACK_STRING, .size = first - FIRST_SMALL_STRING};
  return (MsgpackToken){.kind = MSGPACK_SIGNED, .integer = sign_extend(first, 8)};
}

static bool read_number(Stream *stream, unsigned width, MsgpackToken *token, Error *error) {
  uint8_t bytes[sizeof(uint64_t)];
  if (!stream_read(stream, width, bytes, error)) return false;
  uint64_t bits = load_be(bytes, width);
  if (token->kind == MSGPACK_SIGNED) {
    token->integer = sign_extend(bits, 8 * width);
  } else if (token->kind == MSGPACK_REAL && width == sizeof(float)) {
    float narrow;
    memcpy(&narrow, &bits, sizeof narrow);
    token->real = narrow;
  } else {
    token->natural = bits; // which are a double's too
  }
  return true;
}

bool msgpack_next(Stream *stream, MsgpackToken *token, Error *error) {
  uint64_t first, type;
  if (!stream_le(stream, 1, &first, error)) return false;
  if (first < FIRST_TABULATED || first >= FIRST_SMALL_NEGATIVE) {
    *token = small_token(first);
    return true;
  }
  if (first == NEVER_USED)
    return malformed(error, "the byte at offset %" PRIu64 " starts no value", stream->at - 1);
  size_t row = first - FIRST_TABULATED;
  *token = (MsgpackToken){.kind = tabulated[row].kind, .natural = tabulated[row].number};
  unsigned width = tabulated[row].width;
  if (width && !read_number(stream, width, token, error)) return false;
  if (token->kind != MSGPACK_EXTENSION) return true;
  if (!stream_le(stream, 1, &type, error)) return false;
  token->extension = (int)sign_extend(type, 8);
  return true;
}

bool msgpack_expect(Stream *stream, MsgpackKind kind, const char *what, uint64_t *size,
                    Error *error) {
  uint64_t offset = stream->at;
  MsgpackToken token;
  if (!msgpack_next(stream, &token, error)) return false;
  *size = token.size;
  return token.kind == kind || malformed(error, "%s was expected at offset %" PRIu64, what, offset);
}
