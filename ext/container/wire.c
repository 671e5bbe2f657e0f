#include "container/wire.h"

enum { MAX_FIELD_NUMBER = (1 << 29) - 1, PADDED_LENGTH_BYTES = 5 };

bool wire_scalar(Stream *stream, WireType type, uint64_t *value, Error *error) {
  if (type == WIRE_FIXED64) return stream_le(stream, 8, value, error);
  if (type == WIRE_FIXED32) return stream_le(stream, 4, value, error);
  return stream_varint(stream, value, error) &&
         (type == WIRE_VARINT || stream_has(stream, *value, error));
}

bool wire_next(Stream *stream, WireField *field, Error *error) {
  uint64_t at = stream->at, tag;
  if (!stream_varint(stream, &tag, error)) return false;
  field->number = (uint32_t)(tag >> 3);
  field->type = (WireType)(tag & 7);
  if (tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER ||
      (field->type > WIRE_BYTES && field->type != WIRE_FIXED32))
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

bool wire_survey(Extent *extent, uint64_t start, uint64_t end, WireSurvey *survey, Error *error) {
  enum { MOST_SURVEYED = 1000000 }; // enough to tell a format by
  *survey = (WireSurvey){0};
  Stream stream;
  stream_init(&stream, extent, start, end);
  for (int seen = 0; seen < MOST_SURVEYED && stream_left(&stream); seen++) {
    WireField field = {0};
    bool ok = wire_next(&stream, &field, error);
    uint64_t *mask = field.type == WIRE_VARINT  ? &survey->varints
                     : field.type == WIRE_BYTES ? &survey->payloads
                                                : &survey->others;
    uint64_t bit = FIELD(field.number < 64 ? field.number : 0);
    if (ok && mask == &survey->payloads && field.number < COUNT(survey->first) && !(*mask & bit)) {
      survey->first[field.number].start = stream.at;
      survey->first[field.number].end = stream.at + field.value;
    }
    if (ok || field.number) *mask |= bit;
    if (!ok) return false;
    wire_skip(&stream, &field);
  }
  return true;
}

bool wire_survey_within(Extent *extent, const WireSurvey *outer, int number, WireSurvey *survey,
                        Error *error) {
  return wire_survey(extent, outer->first[number].start, outer->first[number].end, survey, error);
}

void wire_add(Buffer *out, WireField field) {
  buffer_add_varint(out, (uint64_t)field.number << 3 | field.type);
  if (field.type == WIRE_FIXED64 || field.type == WIRE_FIXED32)
    buffer_add_le(out, field.value, field.type == WIRE_FIXED64 ? 8 : 4);
  else
    buffer_add_varint(out, field.value);
}

// The length is a varint padded to five bytes, so that the payload never has to move.
size_t wire_open(Buffer *out, uint32_t number) {
  buffer_add_varint(out, (uint64_t)number << 3 | WIRE_BYTES);
  buffer_add_le(out, 0, PADDED_LENGTH_BYTES);
  return out->size;
}

bool wire_close(Buffer *out, size_t opened, Error *error) {
  if (!buffer_ok(out, error)) return false;
  uint64_t size = out->size - opened;
  if (size > INT32_MAX)
    return fail(error, FAULT_LIMIT, "a field is over protobuf's limit of 2 GiB");
  uint8_t *length = (uint8_t *)out->data + opened - PADDED_LENGTH_BYTES;
  for (size_t i = 0; i < PADDED_LENGTH_BYTES; i++, size >>= 7)
    length[i] = (uint8_t)((size & 0x7f) | (i + 1 < PADDED_LENGTH_BYTES ? 0x80 : 0));
  return true;
}
