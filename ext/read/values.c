// Values of varying width: protobuf's repeated fields, and strings after a list of their lengths.
#include "container/wire.h"
#include "read/piece.h"

typedef struct {
  const Piece *piece;
  Stream stream;
  uint64_t extra; // as in a Mark
} ValueCursor;

static void start(ValueCursor *cursor, const Piece *piece, struct Mark mark) {
  cursor->piece = piece;
  cursor->extra = mark.extra;
  stream_init(&cursor->stream, piece->extent, mark.position, piece->offset + piece->size);
}

// A repeated field may come packed, unpacked, or both, in any number of runs among other fields.
static bool next_in_field(ValueCursor *cursor, bool *found, StringRef *value, Error *error) {
  const Piece *piece = cursor->piece;
  Stream *stream = &cursor->stream;
  *found = true;
  while (stream->at >= cursor->extra) {
    if (!(*found = stream_left(stream))) return true;
    WireField field;
    if (!wire_next(stream, &field, error)) return false;
    if (field.number != piece->encoding.field) {
      wire_skip(stream, &field);
    } else if (field.type == piece->encoding.wire_type) {
      *value = (StringRef){piece->extent, stream->at, field.value};
      wire_skip(stream, &field);
      return true;
    } else if (field.type == WIRE_BYTES) {
      cursor->extra = stream->at + field.value;
    } else {
      return malformed(error, "its values have the wrong wire type");
    }
  }
  if (piece->encoding.wire_type == WIRE_VARINT
          ? !stream_varint(stream, &value->size, error)
          : !wire_scalar(stream, piece->encoding.wire_type, &value->size, error))
    return false;
  return stream->at <= cursor->extra || malformed(error, "its last value is cut short");
}

// A number comes back in `value->size`, where a string's length does.
static bool next_value(ValueCursor *cursor, bool *found, StringRef *value, Error *error) {
  if (cursor->piece->encoding.kind == ENCODING_FIELD)
    return next_in_field(cursor, found, value, error);
  *found = true;
  *value = (StringRef){cursor->piece->extent, cursor->extra, 0};
  if (!stream_varint(&cursor->stream, &value->size, error)) return false;
  cursor->extra = add_capped(cursor->extra, value->size);
  return true;
}

// The strings' bytes start after their lengths, which is known only once those have been read.
static bool place_strings(ValueCursor *cursor, struct Mark *marks, size_t n_marks, Error *error) {
  uint64_t gap = cursor->piece->size ? cursor->piece->encoding.string_gap : 0;
  if (add_capped(cursor->extra, gap) != stream_left(&cursor->stream))
    return malformed(error, "the lengths of its strings don't add up to its size");
  for (size_t i = 0; i < n_marks; i++) marks[i].extra += cursor->stream.at + gap;
  return true;
}

bool values_index(Tensor *tensor, Piece *piece, uint64_t *count, Error *error) {
  bool is_field = piece->encoding.kind == ENCODING_FIELD;
  uint64_t most = is_field ? UINT64_MAX : shape_elements(piece_shape(tensor, piece));
  if (!is_field && most > piece->size)
    return malformed(error, "its size is too small for its shape");
  LIST(struct Mark) marks = {0};
  ValueCursor cursor;
  start(&cursor, piece, (struct Mark){piece->offset, 0});
  for (*count = 0; *count < most; ++*count) {
    struct Mark mark = {cursor.stream.at, cursor.extra};
    if (*count % MARK_STEP == 0 && !APPEND(&tensor->owner->arena, marks, mark, error)) return false;
    bool found;
    StringRef value;
    if (!next_value(&cursor, &found, &value, error)) return false;
    if (!found) break;
  }
  piece->state.marks = marks.items;
  return is_field || place_strings(&cursor, marks.items, marks.count, error);
}

bool values_read(const Piece *piece, const Dtype *dtype, size_t width, uint64_t first,
                 uint64_t count, void *out, Error *error) {
  ValueCursor cursor;
  start(&cursor, piece, piece->state.marks[first / MARK_STEP]);
  uint64_t end = piece->offset + piece->size;
  char *to = out;
  for (uint64_t at = first - first % MARK_STEP; at < first + count; at++) {
    bool found;
    StringRef value = {0};
    if (!next_value(&cursor, &found, &value, error)) return false;
    if (!found || (dtype->kind == KIND_STRING && !range_fits(value.offset, value.size, end)))
      return fail(error, FAULT_CHANGED, "it was changed while it was being read");
    if (at < first) continue;
    if (dtype->kind == KIND_STRING)
      memcpy(to, &value, sizeof value);
    else
      store_le(to, dtype->kind == KIND_BOOL ? value.size != 0 : value.size, width);
    to += width;
  }
  return true;
}
