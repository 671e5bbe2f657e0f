#include "format/flax/values.h"

#include "base/bounds.h"
#include "format/flax/array.h"
#include "format/flax/keys.h"

enum { BUDGET_BYTES = 16 * MIB, VALUE_BYTES = 64 };

typedef struct {
  Stream stream;
  Arena *arena;
  Buffer string;
  uint64_t spent; // of the budget
} Values;

static bool has_budget(const Values *values) { return values->spent < BUDGET_BYTES; }

// `*json` is NULL for a value that is left out.
static bool convert(Values *values, int depth, Json **json, Error *error);

static bool put_members(Values *values, uint64_t count, int depth, Json *object, bool *is_array,
                        Error *error) {
  Buffer key = {0};
  bool ok = true;
  for (uint64_t i = 0; ok && i < count && has_budget(values); i++) {
    Json *member;
    key.size = 0;
    ok = flax_read_key(&values->stream, &key, error) && convert(values, depth + 1, &member, error);
    *is_array |= text_is(buffer_text(&key), FLAX_CHUNKED_KEY);
    if (!ok || !member) continue;
    values->spent += key.size;
    ok = json_put_at(object, buffer_text(&key), *member, error);
  }
  buffer_free(&key);
  return ok;
}

static bool convert_map(Values *values, uint64_t count, int depth, Json **json, Error *error) {
  bool is_array = false;
  Json *object = json_new(values->arena, json_object(), error);
  if (!object || !put_members(values, count, depth, object, &is_array, error)) return false;
  // A map of nothing but arrays goes with them.
  if (!is_array && object->count > 0) *json = object;
  return true;
}

// What is left out becomes null, so that the rest keep their places.
static bool convert_list(Values *values, uint64_t count, int depth, Json **json, Error *error) {
  Json *list = json_new(values->arena, json_array(), error);
  if (!list) return false;
  for (uint64_t i = 0; i < count && has_budget(values); i++) {
    Json *item;
    if (!convert(values, depth + 1, &item, error)) return false;
    if (!json_push(list, item ? *item : json_null(), error)) return false;
    if (item) *json = list;
  }
  return true;
}

static bool convert_string(Values *values, uint64_t size, Json **json, Error *error) {
  values->spent += size;
  if (!has_budget(values)) return true;
  values->string.size = 0;
  if (size && !stream_append(&values->stream, size, &values->string, error)) return false;
  Text string = buffer_text(&values->string);
  if (flax_take_placeholder(&string)) return true;
  *json = json_new(values->arena, json_string(string), error);
  return *json;
}

static Json scalar_of(MsgpackToken token) {
  switch (token.kind) {
  case MSGPACK_BOOLEAN: return json_boolean(token.natural);
  case MSGPACK_SIGNED: return json_integer(token.integer);
  case MSGPACK_UNSIGNED:
    return token.natural > INT64_MAX ? json_real((double)token.natural)
                                     : json_integer(token.integer);
  case MSGPACK_REAL: return json_real(token.real);
  default: return json_null();
  }
}

static bool convert(Values *values, int depth, Json **json, Error *error) {
  *json = NULL;
  values->spent += VALUE_BYTES;
  MsgpackToken token;
  if (!flax_next_value(&values->stream, depth, &token, error)) return false;
  if (token.kind == MSGPACK_MAP) return convert_map(values, token.size, depth, json, error);
  if (token.kind == MSGPACK_ARRAY) return convert_list(values, token.size, depth, json, error);
  if (token.kind == MSGPACK_STRING) return convert_string(values, token.size, json, error);
  if (msgpack_has_bytes(token)) return stream_skip(&values->stream, token.size, error);
  *json = json_new(values->arena, scalar_of(token), error);
  return *json;
}

bool flax_put_values(Extent *range, Json *object, Error *error) {
  Values values = {.arena = object->children.arena};
  stream_init(&values.stream, range, 0, range->size);
  Json *root;
  bool ok = convert(&values, 0, &root, error);
  buffer_free(&values.string);
  if (!ok || !json_put(object, "values", root ? *root : json_object(), error)) return false;
  return has_budget(&values) || json_put(object, "abridged", json_boolean(true), error);
}
