// Unpacking protobuf messages from untrusted files with protobuf-c.
//
// protobuf-c copies everything, recurses without limit, and says only "no". So a first pass, driven
// by its descriptors, checks the message and keeps just its skeleton: without unknown fields, and
// without those that the caller leaves in the file. A schema may give a message a repeated uint64
// field numbered SPAN_FIELD; it then receives the message's own start and end in the extent.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/bounds.h"
#include "container/wire.h"

enum { SPAN_FIELD = 1000 };

typedef struct {
  const ProtobufCMessageDescriptor *type; // NULL ends a list
  uint64_t fields;                        // FIELD(4) | FIELD(5) ...
} LeftInFile;

// Unpacks the rest of the stream into `arena`. `left` may be NULL.
void *message_read(Stream *stream, const ProtobufCMessageDescriptor *type, const LeftInFile *left,
                   Arena *arena, Error *error);
// The same, for all of an extent.
void *message_load(Extent *extent, const ProtobufCMessageDescriptor *type, const LeftInFile *left,
                   Arena *arena, Error *error);
// Without the first pass: only for types that can't nest themselves.
void *message_unpack(Text bytes, const ProtobufCMessageDescriptor *type, Arena *arena,
                     Error *error);

// An empty message, to fill and pack.
void *message_new(Arena *arena, const ProtobufCMessageDescriptor *type, Error *error);
// An array of pointers to empty messages, for a repeated field.
void *message_list(Arena *arena, const ProtobufCMessageDescriptor *type, size_t count,
                   Error *error);
void message_pack(Buffer *out, const void *message);

// An arena for unpacking, which a few bytes of input can't blow up.
static inline Arena message_arena(void) { return (Arena){.limit = MAX_PARSED_BYTES}; }

// The start and end that SPAN_FIELD received. A message that came in several parts is refused.
bool message_span(const uint64_t *span, size_t count, uint64_t *offset, uint64_t *size,
                  Error *error);
WireType field_wire_type(const ProtobufCFieldDescriptor *field);

static inline Text bytes_text(ProtobufCBinaryData bytes) {
  return (Text){bytes.len ? (const char *)bytes.data : "", bytes.len};
}

static inline ProtobufCBinaryData text_bytes(Text text) {
  return (ProtobufCBinaryData){text.size, (uint8_t *)text.data};
}
