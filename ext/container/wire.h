// Protobuf's wire format, tag by tag: for finding bulk values in a file, and for writing them.
//
//   field: a varint tag (its number << 3 | its wire type), then a varint, 8 bytes, 4 bytes, or a
//          varint length and a payload of that length
#pragma once

#include "io/stream.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

typedef struct {
  uint32_t number;
  WireType type;
  uint64_t value; // for WIRE_BYTES, the length
} WireField;

// Leaves the stream after the field or, for WIRE_BYTES, at its payload, which is known to fit.
bool wire_next(Stream *stream, WireField *field, Error *error);
bool wire_scalar(Stream *stream, WireType type, uint64_t *value, Error *error);

// Moves past the payload of the field that wire_next gave, if it has one.
static inline void wire_skip(Stream *stream, const WireField *field) {
  if (field->type == WIRE_BYTES) stream->at += field->value;
}

// Narrows the stream to the payload of its only field of that number.
bool wire_enter(Stream *stream, uint32_t number, Error *error);

// What the top level of a message holds, for telling formats apart. Each mask has a bit for each
// field number; those above 63 share bit 0.
typedef struct {
  uint64_t varints, payloads, others;
  struct {
    uint64_t start, end;
  } first[3]; // by field number: the first payloads of fields 1 and 2
} WireSurvey;

#define FIELD(number) ((uint64_t)1 << (number))
// Those from `first` to `last`, both included.
#define FIELDS(first, last) (FIELD((last) + 1) - FIELD(first))

// On failure, the survey has what came before, and the tag of a field that is cut short.
bool wire_survey(Extent *extent, uint64_t start, uint64_t end, WireSurvey *survey, Error *error);
// Surveys the first payload of field 1 or 2, which may be absent.
bool wire_survey_within(Extent *extent, const WireSurvey *outer, int number, WireSurvey *survey,
                        Error *error);

// Whether it has no fields but these.
static inline bool survey_within_fields(const WireSurvey *survey, uint64_t varints,
                                        uint64_t payloads) {
  return !(survey->varints & ~varints) && !(survey->payloads & ~payloads) && !survey->others;
}

// For WIRE_BYTES, the tag and the length; the payload is the caller's to add.
void wire_add(Buffer *out, WireField field);
// Starts a payload whose length is not yet known, and returns what wire_close needs.
size_t wire_open(Buffer *out, uint32_t number);
bool wire_close(Buffer *out, size_t opened, Error *error);
