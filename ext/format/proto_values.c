#include "format/proto_values.h"

#include "container/prototext.h"

bool piece_find_field(const Piece *piece, uint32_t number, FieldUse *use, Error *error) {
  *use = (FieldUse){0};
  Stream stream;
  stream_init(&stream, piece->extent, piece->offset, piece->offset + piece->size);
  for (WireField field; stream_left(&stream); wire_skip(&stream, &field)) {
    if (!wire_next(&stream, &field, error)) return false;
    if (field.number != number) continue;
    use->count++;
    use->is_payload = field.type == WIRE_BYTES;
    use->offset = stream.at;
    use->size = use->is_payload ? field.value : 0;
  }
  return true;
}

void piece_use_payload(Piece *piece, const FieldUse *use) {
  piece->encoding.kind = ENCODING_RAW;
  piece->offset = use->offset;
  piece->size = use->size;
}

bool piece_use_field(Piece *piece, uint32_t number, WireType type, Error *error) {
  FieldUse use = {0};
  bool is_fixed = type == WIRE_FIXED32 || type == WIRE_FIXED64;
  if (is_fixed && !piece_find_field(piece, number, &use, error)) return false;
  piece->encoding.kind = ENCODING_FIELD;
  piece->encoding.field = (uint8_t)number;
  piece->encoding.wire_type = type;
  if (use.count == 1 && use.is_payload) piece_use_payload(piece, &use);
  return true;
}

Piece *tensor_add_message(Tensor *tensor, Extent *extent, const uint64_t *span, size_t n_span,
                          Error *error) {
  Piece *piece = tensor_add_piece(tensor, extent, error);
  if (!piece) return NULL;
  if (message_span(span, n_span, &piece->offset, &piece->size, error)) return piece;
  blame_tensor(tensor, error);
  return NULL;
}

// A file in memory that stands for the text.
static File *add_binary_form(Checkpoint *checkpoint, File *text,
                             const ProtobufCMessageDescriptor *type, Error *error) {
  Buffer binary = {0};
  Text kept;
  bool ok = prototext_to_binary(text, type, &binary, error) &&
            arena_text(&checkpoint->arena, buffer_text(&binary), &kept, error);
  buffer_free(&binary);
  return ok ? checkpoint_add_memory(checkpoint, text, kept, error) : NULL;
}

Extent *protobuf_extent(Checkpoint *checkpoint, File *file, const ProtobufCMessageDescriptor *type,
                        Error *error) {
  Probe probe;
  if (!probe_file(&probe, file, error)) return NULL;
  bool is_text;
  if (!prototext_starts(file, probe.head, type, &is_text, error)) return NULL;
  if (is_text) file = add_binary_form(checkpoint, file, type, error);
  return file ? checkpoint_add_extent(checkpoint, whole_file(file), error) : NULL;
}
