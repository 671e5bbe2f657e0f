// Buffered, bounded reading of a range of an extent from front to back.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "io/extent.h"

enum { STREAM_BUFFER_BYTES = 16384 };

typedef struct {
  Extent *extent;
  uint64_t at, end; // both may be moved freely
  uint64_t buffer_start, buffer_end;
  size_t read_ahead; // grows while reading is sequential, so that skipping stays cheap
  uint8_t buffer[STREAM_BUFFER_BYTES];
} Stream;

void stream_init(Stream *stream, Extent *extent, uint64_t start, uint64_t end);

// Moves to another range, keeping what is buffered. A new stream needs only a NULL `extent`.
void stream_seek(Stream *stream, Extent *extent, uint64_t start, uint64_t size);
static inline uint64_t stream_left(const Stream *stream) { return stream->end - stream->at; }

// Fails as "truncated" unless that many bytes are left.
bool stream_has(const Stream *stream, uint64_t size, Error *error);
bool stream_skip(Stream *stream, uint64_t size, Error *error);
bool stream_read(Stream *stream, uint64_t size, void *out, Error *error);
bool stream_le(Stream *stream, size_t size, uint64_t *value, Error *error);
bool stream_text(Stream *stream, uint64_t size, Arena *arena, Text *text, Error *error);
bool stream_append(Stream *stream, uint64_t size, Buffer *buffer, Error *error);

typedef bool Sink(void *context, const void *bytes, size_t size, Error *error);
// Gives the next `size` bytes to the sink, in parts.
bool stream_pour(Stream *stream, uint64_t size, Sink *sink, void *context, Error *error);

bool stream_varint_slowly(Stream *stream, uint64_t *value, Error *error);

// What is in the buffer from the stream's position on, as far as `end` at most.
static inline Text stream_buffered(const Stream *stream, uint64_t end) {
  end = min_u64(end, min_u64(stream->end, stream->buffer_end));
  if (stream->at < stream->buffer_start || stream->at >= end) return TEXT("");
  return (Text){(const char *)stream->buffer + (stream->at - stream->buffer_start),
                end - stream->at};
}

static inline bool stream_varint(Stream *stream, uint64_t *value, Error *error) {
  Text buffered = stream_buffered(stream, stream->end);
  size_t used = varint_decode((const uint8_t *)buffered.data, buffered.size, value);
  stream->at += used;
  return used || stream_varint_slowly(stream, value, error);
}
