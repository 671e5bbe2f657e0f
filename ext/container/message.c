#include "container/message.h"

WireType field_wire_type(const ProtobufCFieldDescriptor *field) {
  switch (field->type) {
  case PROTOBUF_C_TYPE_FLOAT:
  case PROTOBUF_C_TYPE_FIXED32: return WIRE_FIXED32;
  case PROTOBUF_C_TYPE_DOUBLE: return WIRE_FIXED64;
  case PROTOBUF_C_TYPE_BYTES:
  case PROTOBUF_C_TYPE_MESSAGE: return WIRE_BYTES;
  default: return WIRE_VARINT;
  }
}

// About what protobuf-c needs, beyond the bytes themselves.
enum { BYTES_PER_VALUE = 16, BYTES_PER_MESSAGE = sizeof(void *) };

typedef struct {
  Stream *in;
  const LeftInFile *left;
  Buffer out;
  uint64_t memory; // about what protobuf-c will need
} Skeleton;

static uint64_t fields_left(const LeftInFile *left, const ProtobufCMessageDescriptor *type) {
  uint64_t fields = 0;
  for (; left && left->type; left++)
    if (left->type == type) fields |= left->fields;
  return fields;
}

// Counts `memory`, and checks that it and `bytes` more of the skeleton fit.
static bool within_limits(Skeleton *skeleton, uint64_t bytes, uint64_t memory, Error *error) {
  skeleton->memory = add_capped(skeleton->memory, memory);
  if (range_fits(skeleton->out.size, bytes, MAX_HEADER_BYTES) &&
      skeleton->memory <= MAX_PARSED_BYTES)
    return true;
  return fail(error, FAULT_LIMIT,
              "its description is over the limit of 256 MiB, or 512 MiB unpacked");
}

static bool copy_message(Skeleton *skeleton, const ProtobufCMessageDescriptor *type, int depth,
                         Error *error);

static bool copy_field(Skeleton *skeleton, const ProtobufCFieldDescriptor *known, WireField field,
                       int depth, Error *error) {
  Stream *in = skeleton->in;
  if (known->type != PROTOBUF_C_TYPE_MESSAGE) {
    uint64_t payload = field.type == WIRE_BYTES ? field.value : 0;
    if (!within_limits(skeleton, payload, add_capped(payload, BYTES_PER_VALUE), error))
      return false;
    wire_add(&skeleton->out, field);
    return stream_append(in, payload, &skeleton->out, error);
  }
  uint64_t end = in->end;
  in->end = in->at + field.value;
  size_t opened = wire_open(&skeleton->out, field.number);
  bool ok = copy_message(skeleton, known->descriptor, depth + 1, error) &&
            wire_close(&skeleton->out, opened, error);
  in->end = end;
  return ok;
}

// Only a field that a mask has a bit for can be known, so a file can't supply SPAN_FIELD.
static const ProtobufCFieldDescriptor *known_field(const ProtobufCMessageDescriptor *type,
                                                   uint32_t number) {
  return number < 64 ? protobuf_c_message_descriptor_get_field(type, number) : NULL;
}

static bool allows_wire_type(const ProtobufCFieldDescriptor *known, WireType type) {
  bool is_packed = known->label == PROTOBUF_C_LABEL_REPEATED && type == WIRE_BYTES;
  return is_packed || type == field_wire_type(known);
}

static bool copy_message(Skeleton *skeleton, const ProtobufCMessageDescriptor *type, int depth,
                         Error *error) {
  Stream *in = skeleton->in;
  if (depth > MAX_NESTING)
    return fail(error, FAULT_LIMIT, "its messages are nested deeper than the limit of %d",
                MAX_NESTING);
  if (!within_limits(skeleton, 0, type->sizeof_message + BYTES_PER_MESSAGE, error)) return false;
  bool wants_span = type->fields[type->n_fields - 1].id == SPAN_FIELD;
  if (wants_span) {
    wire_add(&skeleton->out, (WireField){SPAN_FIELD, WIRE_VARINT, in->at});
    wire_add(&skeleton->out, (WireField){SPAN_FIELD, WIRE_VARINT, in->end});
  }
  uint64_t left = fields_left(skeleton->left, type);
  while (stream_left(in)) {
    WireField field;
    if (!wire_next(in, &field, error)) return false;
    const ProtobufCFieldDescriptor *known = known_field(type, field.number);
    if (known && !allows_wire_type(known, field.type))
      return malformed(error, "%s.%s has the wrong wire type, before offset %" PRIu64,
                       type->short_name, known->name, in->at);
    if (!known || left & FIELD(field.number))
      wire_skip(in, &field);
    else if (!copy_field(skeleton, known, field, depth, error))
      return false;
  }
  return true;
}

void *message_read(Stream *stream, const ProtobufCMessageDescriptor *type, const LeftInFile *left,
                   Arena *arena, Error *error) {
  Skeleton skeleton = {.in = stream, .left = left};
  void *message = NULL;
  if (copy_message(&skeleton, type, 0, error) && buffer_ok(&skeleton.out, error))
    message = message_unpack(buffer_text(&skeleton.out), type, arena, error);
  buffer_free(&skeleton.out);
  return message;
}

void *message_load(Extent *extent, const ProtobufCMessageDescriptor *type, const LeftInFile *left,
                   Arena *arena, Error *error) {
  Stream stream;
  stream_init(&stream, extent, 0, extent->size);
  return message_read(&stream, type, left, arena, error);
}

typedef struct {
  Arena *arena;
  Error *error;
  bool ran_out;
} Unpacking;

static void *allocate_in_arena(void *context, size_t size) {
  Unpacking *unpacking = context;
  void *memory = arena_array(unpacking->arena, size, 1, unpacking->error);
  unpacking->ran_out |= !memory;
  return memory;
}

static void leave_in_arena(void *context, void *memory) {
  (void)context;
  (void)memory;
}

void *message_unpack(Text bytes, const ProtobufCMessageDescriptor *type, Arena *arena,
                     Error *error) {
  Unpacking unpacking = {.arena = arena, .error = error};
  ProtobufCAllocator allocator = {allocate_in_arena, leave_in_arena, &unpacking};
  void *message =
      protobuf_c_message_unpack(type, &allocator, bytes.size, (const uint8_t *)bytes.data);
  if (unpacking.ran_out) return NULL;
  if (!message) error_set(error, FAULT_MALFORMED, "a %s message is malformed", type->short_name);
  return message;
}

void *message_new(Arena *arena, const ProtobufCMessageDescriptor *type, Error *error) {
  void *message = arena_array(arena, 1, type->sizeof_message, error);
  if (message) protobuf_c_message_init(type, message);
  return message;
}

void *message_list(Arena *arena, const ProtobufCMessageDescriptor *type, size_t count,
                   Error *error) {
  void **list = NEW(arena, void *, count, error);
  if (!list) return NULL;
  for (size_t i = 0; i < count; i++) {
    list[i] = message_new(arena, type, error);
    if (!list[i]) return NULL;
  }
  return list;
}

void message_pack(Buffer *out, const void *message) {
  uint8_t *space = buffer_extend(out, protobuf_c_message_get_packed_size(message));
  if (space) protobuf_c_message_pack(message, space);
}

bool message_span(const uint64_t *span, size_t count, uint64_t *offset, uint64_t *size,
                  Error *error) {
  if (count != 2) return malformed(error, "its TensorProto is given more than once");
  *offset = span[0];
  *size = span[1] - span[0];
  return true;
}
