// Reading and writing JSON with jansson.
#pragma once

#include <jansson.h>

#include "base/buffer.h"

static inline Text json_text(const json_t *value) {
  return (Text){json_string_value(value), json_string_length(value)};
}

// SQLite has no booleans, so json_object('overwrite', true) gives 1. False if it is no flag.
bool json_read_flag(const json_t *value, bool *flag);

// The caller owns the result. Repeated keys are refused.
json_t *json_parse(Text text, Error *error);

// Both are borrowed for the length of the call.
typedef bool MemberVisitor(void *context, Text key, json_t *value, Error *error);

// Parses one member at a time, since a whole tree takes nine times the memory of its text.
// Repeated keys of this outermost object are left for the visitor to find.
bool json_each_member(Text object, MemberVisitor *visit, void *context, Error *error);

// A string in which bytes that aren't UTF-8 appear as \xNN.
json_t *json_of_text(Text text);
// NaN and the infinities, which JSON lacks, become strings.
json_t *json_of_double(double value);

// These take over `value`, and treat NULL as a failure to allocate it.
bool json_put(json_t *object, const char *key, json_t *value, Error *error);
bool json_put_at(json_t *object, Text key, json_t *value, Error *error);
bool json_push(json_t *array, json_t *value, Error *error);
// Compact, with keys in the order of putting.
bool json_write(Buffer *out, json_t *value, Error *error);

// Puts `value` as json_put does, and returns it, borrowed, to be filled.
json_t *json_child(json_t *object, const char *key, json_t *value, Error *error);
