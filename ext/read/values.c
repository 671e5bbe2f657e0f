// Values of varying width: protobuf's repeated fields, and strings after a list of their lengths
// or offsets.
#include "container/wire.h"
#include "read/piece.h"

typedef struct {
  const Piece *piece;
  Stream stream;
  uint64_t extra; // as in a Mark
} ValueCursor;

// A number, or where a string is.
typedef struct {
  bool exists;
  uint64_t number; // for a string, its length
  uint64_t offset;
} Value;

static void start(ValueCursor *cursor, const Piece *piece, struct Mark mark) {
  cursor->piece = piece;
  cursor->extra = mark.extra;
  stream_init(&cursor->stream, piece->extent, mark.position, piece->offset + piece->size);
}

static bool next_in_run(ValueCursor *cursor, Value *value, Error *error) {
  Stream *stream = &cursor->stream;
  value->exists = true;
  if (!wire_scalar(stream, cursor->piece->encoding.wire_type, &value->number, error)) return false;
  return stream->at <= cursor->extra || malformed(error, "its last value is cut short");
}

// A repeated field may come packed, unpacked, or both, in any number of runs among other fields.
static bool next_in_field(ValueCursor *cursor, Value *value, Error *error) {
  const Encoding *encoding = &cursor->piece->encoding;
  Stream *stream = &cursor->stream;
  while (stream->at >= cursor->extra) {
    if (stream_left(stream) == 0) return true;
    WireField field;
    if (!wire_next(stream, &field, error)) return false;
    if (field.number != encoding->field) {
      wire_skip(stream, &field);
    } else if (field.type == encoding->wire_type) {
      *value = (Value){true, field.value, stream->at};
      wire_skip(stream, &field);
      return true;
    } else if (field.type == WIRE_BYTES) {
      cursor->extra = stream->at + field.value;
    } else {
      return malformed(error, "its values have the wrong wire type");
    }
  }
  return next_in_run(cursor, value, error);
}

static bool next_by_offsets(ValueCursor *cursor, Value *value, Error *error) {
  const Piece *piece = cursor->piece;
  uint32_t ends[2];
  if (!stream_read(&cursor->stream, sizeof ends, ends, error)) return false;
  cursor->stream.at -= sizeof *ends; // where one string ends, the next starts
  if (ends[0] > ends[1] || ends[1] > piece->size)
    return malformed(error, "the offsets of its strings are out of order, or outside it");
  *value = (Value){true, ends[1] - ends[0], piece->offset + ends[0]};
  return true;
}

static bool next_value(ValueCursor *cursor, Value *value, Error *error) {
  *value = (Value){0};
  if (cursor->piece->encoding.kind == ENCODING_FIELD) return next_in_field(cursor, value, error);
  if (cursor->piece->encoding.kind == ENCODING_STRING_OFFSETS)
    return next_by_offsets(cursor, value, error);
  *value = (Value){.exists = true, .offset = cursor->extra};
  if (!stream_varint(&cursor->stream, &value->number, error)) return false;
  cursor->extra = add_capped(cursor->extra, value->number);
  return true;
}

// Nearly all values are in long packed runs of varints. This takes up to `most` of them straight
// from the stream's buffer, and leaves the ends of buffers and of runs to next_value.
static size_t take_buffered_varints(ValueCursor *cursor, size_t most, uint64_t *numbers) {
  const Encoding *encoding = &cursor->piece->encoding;
  if (encoding->kind != ENCODING_FIELD || encoding->wire_type != WIRE_VARINT) return 0;
  Text buffered = stream_buffered(&cursor->stream, cursor->extra);
  const uint8_t *bytes = (const uint8_t *)buffered.data;
  size_t count = 0, used = 0;
  while (count < most && used + MAX_VARINT_BYTES <= buffered.size) {
    size_t size = varint_decode(bytes + used, MAX_VARINT_BYTES, &numbers[count]);
    if (size == 0) break;
    used += size;
    count++;
  }
  cursor->stream.at += used;
  return count;
}

enum { NUMBERS_AT_ONCE = 512 };

// Passes up to `most` values, and says how many there were.
static bool skip_values(ValueCursor *cursor, uint64_t most, uint64_t *count, Error *error) {
  uint64_t numbers[NUMBERS_AT_ONCE];
  for (*count = 0; *count < most;) {
    size_t taken = take_buffered_varints(cursor, min_u64(most - *count, NUMBERS_AT_ONCE), numbers);
    *count += taken;
    if (taken) continue;
    Value value;
    if (!next_value(cursor, &value, error)) return false;
    if (!value.exists) break;
    ++*count;
  }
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
  bool has_offsets = piece->encoding.kind == ENCODING_STRING_OFFSETS;
  start(&cursor, piece, (struct Mark){piece->offset + (has_offsets ? sizeof(uint32_t) : 0), 0});
  *count = 0;
  for (uint64_t passed = MARK_STEP; passed == MARK_STEP && *count < most; *count += passed) {
    struct Mark mark = {cursor.stream.at, cursor.extra};
    if (!APPEND(&tensor->owner->arena, marks, mark, error)) return false;
    if (!skip_values(&cursor, min_u64(most - *count, MARK_STEP), &passed, error)) return false;
  }
  piece->state.marks = marks.items;
  return is_field || has_offsets || place_strings(&cursor, marks.items, marks.count, error);
}

// What was counted when the piece was indexed is no longer there.
static bool changed(Error *error) {
  return fail(error, FAULT_CHANGED, "it was changed while it was being read");
}

static bool read_strings(ValueCursor *cursor, uint64_t count, StringRef *out, Error *error) {
  const Piece *piece = cursor->piece;
  for (uint64_t i = 0; i < count; i++) {
    Value value;
    if (!next_value(cursor, &value, error)) return false;
    if (!value.exists || !range_fits(value.offset, value.number, piece->offset + piece->size))
      return changed(error);
    out[i] = (StringRef){piece->extent, value.offset, value.number};
  }
  return true;
}

static bool read_numbers(ValueCursor *cursor, bool are_flags, size_t width, uint64_t count,
                         char *out, Error *error) {
  uint64_t numbers[NUMBERS_AT_ONCE];
  while (count) {
    size_t taken = take_buffered_varints(cursor, min_u64(count, NUMBERS_AT_ONCE), numbers);
    if (taken == 0) {
      Value value;
      if (!next_value(cursor, &value, error)) return false;
      if (!value.exists) return changed(error);
      numbers[taken++] = value.number;
    }
    for (size_t i = 0; i < taken; i++, out += width)
      store_le(out, are_flags ? numbers[i] != 0 : numbers[i], width);
    count -= taken;
  }
  return true;
}

bool values_read(const Piece *piece, const Dtype *dtype, size_t width, uint64_t first,
                 uint64_t count, void *out, Error *error) {
  ValueCursor cursor;
  start(&cursor, piece, piece->state.marks[first / MARK_STEP]);
  uint64_t skipped;
  if (!skip_values(&cursor, first % MARK_STEP, &skipped, error)) return false;
  if (dtype->kind == KIND_STRING) return read_strings(&cursor, count, out, error);
  return read_numbers(&cursor, dtype->kind == KIND_BOOL, width, count, out, error);
}
