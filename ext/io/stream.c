#include "io/stream.h"

enum { FIRST_READ_BYTES = 512 };

void stream_init(Stream *stream, Extent *extent, uint64_t start, uint64_t end) {
  stream->extent = extent;
  stream->at = start;
  stream->end = end;
  stream->buffer_start = stream->buffer_end = 0;
  stream->read_ahead = FIRST_READ_BYTES;
}

bool stream_has(const Stream *stream, uint64_t size, Error *error) {
  return size <= stream_left(stream) ||
         fail(error, FAULT_TRUNCATED,
              "truncated: %" PRIu64 " bytes are needed at offset %" PRIu64 ", but only %" PRIu64
              " are left",
              size, stream->at, stream_left(stream));
}

bool stream_skip(Stream *stream, uint64_t size, Error *error) {
  if (!stream_has(stream, size, error)) return false;
  stream->at += size;
  return true;
}

// Reads past `end`, which callers move out again, but never past the file's real end.
static bool refill(Stream *stream, Error *error) {
  const Extent *extent = stream->extent;
  bool nearby = stream->at - stream->buffer_end < stream->read_ahead;
  stream->read_ahead =
      nearby ? min_u64(stream->read_ahead * 2, STREAM_BUFFER_BYTES) : FIRST_READ_BYTES;
  uint64_t size = min_u64(stream->read_ahead, extent->size - stream->at);
  uint64_t position = add_capped(extent->offset, stream->at);
  if (!extent->compression && position < extent->file->size)
    size = min_u64(size, extent->file->size - position);
  stream->buffer_start = stream->buffer_end = stream->at;
  if (!extent_peek(stream->extent, stream->at, max_u64(size, 1), stream->buffer, error))
    return false;
  stream->buffer_end += size;
  return true;
}

bool stream_read(Stream *stream, uint64_t size, void *out, Error *error) {
  if (!stream_has(stream, size, error)) return false;
  uint64_t end = stream->at + size;
  for (char *to = out; stream->at < end;) {
    Text buffered = stream_buffered(stream, end);
    size_t step = buffered.size ? buffered.size : end - stream->at;
    if (buffered.size) {
      memcpy(to, buffered.data, step);
    } else if (step < STREAM_BUFFER_BYTES) {
      if (!refill(stream, error)) return false;
      continue;
    } else if (!extent_peek(stream->extent, stream->at, step, to, error)) {
      return false;
    }
    stream->at += step;
    to += step;
  }
  return true;
}

bool stream_le(Stream *stream, size_t size, uint64_t *value, Error *error) {
  *value = 0;
  return stream_read(stream, size, value, error);
}

bool stream_text(Stream *stream, uint64_t size, Arena *arena, Text *text, Error *error) {
  if (!stream_has(stream, size, error)) return false;
  char *data = arena_array(arena, size + 1, 1, error);
  *text = (Text){data, size};
  return data && stream_read(stream, size, data, error);
}

bool stream_append(Stream *stream, uint64_t size, Buffer *buffer, Error *error) {
  if (!stream_has(stream, size, error)) return false;
  void *space = buffer_extend(buffer, size);
  return space ? stream_read(stream, size, space, error) : fail_memory(error);
}

bool stream_pour(Stream *stream, uint64_t size, Sink *sink, void *context, Error *error) {
  if (!stream_has(stream, size, error)) return false;
  char part[STREAM_BUFFER_BYTES];
  for (uint64_t done = 0; done < size; done += sizeof part) {
    size_t step = min_u64(sizeof part, size - done);
    if (!stream_read(stream, step, part, error) || !sink(context, part, step, error)) return false;
  }
  return true;
}

bool stream_varint_slowly(Stream *stream, uint64_t *value, Error *error) {
  uint8_t bytes[MAX_VARINT_BYTES] = {0};
  for (size_t size = 1; size <= sizeof bytes; size++) {
    if (!stream_read(stream, 1, &bytes[size - 1], error)) return false;
    if (varint_decode(bytes, size, value)) return true;
  }
  return malformed(error, "a number at offset %" PRIu64 " never ends", stream->at - sizeof bytes);
}

void stream_seek(Stream *stream, Extent *extent, uint64_t start, uint64_t size) {
  if (stream->extent != extent) stream_init(stream, extent, 0, 0);
  stream->at = start;
  stream->end = start + size;
}
