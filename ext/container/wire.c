#include "container/wire.h"

enum { TYPE_BITS = 3, MAX_FIELD_NUMBER = (1 << 29) - 1, PADDED_LENGTH_BYTES = 5 };

bool wire_scalar(Stream *stream, WireType type, uint64_t *value, Error *error) {
  if (type == WIRE_FIXED64) return stream_le(stream, 8, value, error);
  if (type == WIRE_FIXED32) return stream_le(stream, 4, value, error);
  if (!stream_varint(stream, value, error)) return false;
  return type == WIRE_VARINT || stream_has(stream, *value, error);
}

// The two types that are left out delimit groups, which no format here uses.
static bool is_known_type(WireType type) {
  return type == WIRE_VARINT || type == WIRE_FIXED64 || type == WIRE_BYTES || type == WIRE_FIXED32;
}

bool wire_next(Stream *stream, WireField *field, Error *error) {
  uint64_t at = stream->at, tag;
  if (!stream_varint(stream, &tag, error)) return false;
  uint64_t number = tag >> TYPE_BITS;
  field->number = (uint32_t)number;
  field->type = (WireType)(tag % (1 << TYPE_BITS));
  if (number == 0 || number > MAX_FIELD_NUMBER || !is_known_type(field->type))
    return malformed(error, "invalid protobuf tag at offset %" PRIu64, at);
  return wire_scalar(stream, field->type, &field->value, error);
}

bool wire_enter(Stream *stream, uint32_t number, Error *error) {
  uint64_t start = stream->at, found = 0, payload = 0, size = 0;
  for (WireField field; stream_left(stream); wire_skip(stream, &field)) {
    if (!wire_next(stream, &field, error)) return false;
    if (field.number != number || field.type != WIRE_BYTES) continue;
    found++;
    payload = stream->at;
    size = field.value;
  }
  if (found != 1)
    return malformed(error, "the message at offset %" PRIu64 " must have field %u exactly once",
                     start, number);
  stream->at = payload;
  stream->end = payload + size;
  return true;
}

static void note_field(WireSurvey *survey, const WireField *field) {
  uint64_t bit = FIELD(field->number < 64 ? field->number : 0);
  if (field->type == WIRE_VARINT)
    survey->varints |= bit;
  else if (field->type == WIRE_BYTES)
    survey->payloads |= bit;
  else
    survey->others |= bit;
}

static void note_if_first_payload(WireSurvey *survey, const WireField *field, uint64_t start) {
  if (field->type != WIRE_BYTES || field->number >= COUNT(survey->first)) return;
  if (survey->payloads & FIELD(field->number)) return;
  survey->first[field->number].start = start;
  survey->first[field->number].end = start + field->value;
}

bool wire_survey(Extent *extent, uint64_t start, uint64_t end, WireSurvey *survey, Error *error) {
  enum { MOST_SURVEYED = 1000000 }; // enough to tell a format by
  *survey = (WireSurvey){0};
  Stream stream;
  stream_init(&stream, extent, start, end);
  for (int seen = 0; seen < MOST_SURVEYED && stream_left(&stream); seen++) {
    WireField field = {0};
    if (!wire_next(&stream, &field, error)) {
      if (field.number) note_field(survey, &field);
      return false;
    }
    note_if_first_payload(survey, &field, stream.at);
    note_field(survey, &field);
    wire_skip(&stream, &field);
  }
  return true;
}

bool wire_survey_within(Extent *extent, const WireSurvey *outer, int number, WireSurvey *survey,
                        Error *error) {
  return wire_survey(extent, outer->first[number].start, outer->first[number].end, survey, error);
}

void wire_add(Buffer *out, WireField field) {
  buffer_add_varint(out, (uint64_t)field.number << TYPE_BITS | field.type);
  if (field.type == WIRE_FIXED64 || field.type == WIRE_FIXED32)
    buffer_add_le(out, field.value, field.type == WIRE_FIXED64 ? 8 : 4);
  else
    buffer_add_varint(out, field.value);
}

// The length is a varint padded to five bytes, so that the payload never has to move.
size_t wire_open(Buffer *out, uint32_t number) {
  buffer_add_varint(out, (uint64_t)number << TYPE_BITS | WIRE_BYTES);
  buffer_add_le(out, 0, PADDED_LENGTH_BYTES);
  return out->size;
}

bool wire_close(Buffer *out, size_t opened, Error *error) {
  if (!buffer_ok(out, error)) return false;
  uint64_t size = out->size - opened;
  if (size > INT32_MAX)
    return fail(error, FAULT_LIMIT, "a field is over protobuf's limit of 2 GiB");
  uint8_t *length = (uint8_t *)out->data + opened - PADDED_LENGTH_BYTES;
  for (size_t i = 0; i < PADDED_LENGTH_BYTES; i++) {
    bool has_more = i + 1 < PADDED_LENGTH_BYTES;
    length[i] = (uint8_t)((size >> (7 * i) & 0x7f) | (has_more ? 0x80 : 0));
  }
  return true;
}
