// A pickle's plain values as JSON: epochs, settings and the like, without the tensors among them.
#include "format/pytorch/pytorch.h"

enum { DEEPEST = 24, BUDGET_BYTES = 16 * MIB, VALUE_BYTES = 64 };

typedef struct {
  uint64_t spent;
  bool is_abridged;
  Arena *arena;
  Error *error;
} Plain;

// `*json` is NULL for a value that is left out.
static bool convert(Plain *plain, Pickled *value, int depth, Json **json);

// Protocol 2 writes a NumPy scalar as scalar(dtype(code), encode(its bytes as Latin-1)).
static bool read_numpy_scalar(const Pickled *object, double *number) {
  const Pickled *dtype = pickled_item(object->arguments, 0),
                *encoded = pickled_item(object->arguments, 1);
  if (!text_ends(pickled_maker(object), "multiarray.scalar") || !pickled_is(dtype, PICKLE_OBJECT) ||
      !pickled_is(encoded, PICKLE_OBJECT))
    return false;
  const Pickled *code = pickled_item(dtype->arguments, 0), *order = pickled_item(dtype->state, 1),
                *string = pickled_item(encoded->arguments, 0);
  if (!pickled_is(code, PICKLE_STRING) || !pickled_is(string, PICKLE_STRING) ||
      !pickled_is(order, PICKLE_STRING) || text_is(order->text, ">"))
    return false;
  union {
    uint8_t bytes[8];
    double f8;
    float f4;
    int64_t i8;
    int32_t i4;
  } raw = {0};
  const uint8_t *at = (const uint8_t *)string->text.data, *end = at + string->text.size;
  for (size_t i = 0; i < sizeof raw && at < end; i++, at += *at < 0x80 ? 1 : 2)
    raw.bytes[i] = *at < 0x80 ? *at : (uint8_t)(*at << 6 | (at[1] & 0x3f));
  if (text_is(code->text, "f8") || text_is(code->text, "f4"))
    *number = code->text.data[1] == '8' ? raw.f8 : raw.f4;
  else if (text_is(code->text, "i4") || (text_is(code->text, "i8") && raw.i8 == (int32_t)raw.i8))
    *number = raw.i4;
  else
    return false;
  return true;
}

static bool put_pairs(Plain *plain, const Pickled *dict, int depth, Json *object) {
  for (size_t i = 0; i < dict->items.count && plain->spent < BUDGET_BYTES; i += 2) {
    const Pickled *key = dict->items.items[i];
    Buffer name = {0};
    Json *item;
    if (key->kind == PICKLE_STRING)
      buffer_add_text(&name, key->text);
    else
      buffer_add_decimal(&name, key->kind == PICKLE_INT ? key->integer : (int64_t)i / 2);
    plain->spent += name.size;
    bool ok = buffer_ok(&name, plain->error) &&
              convert(plain, dict->items.items[i + 1], depth + 1, &item) &&
              (!item || json_put_at(object, buffer_text(&name), *item, plain->error));
    buffer_free(&name);
    if (!ok) return false;
  }
  return true;
}

static bool put_part(Plain *plain, const char *key, Pickled *part, int depth, Json *object) {
  Json *item;
  if (!part || (part->kind == PICKLE_LIST && part->items.count == 0)) return true;
  return convert(plain, part, depth + 1, &item) &&
         (!item || json_put(object, key, *item, plain->error));
}

static bool fill(Plain *plain, const Pickled *value, int depth, Json *json) {
  Json *item;
  for (size_t i = 0;
       value->kind == PICKLE_LIST && i < value->items.count && plain->spent < BUDGET_BYTES; i++)
    if (!convert(plain, value->items.items[i], depth + 1, &item) ||
        !json_push(json, item ? *item : json_null(), plain->error))
      return false;
  if (value->kind == PICKLE_LIST) return true;
  if (!put_pairs(plain, value, depth, json)) return false;
  if (value->kind == PICKLE_DICT || text_is(pickled_maker(value), "collections.OrderedDict"))
    return true;
  return json_put(json, "__class__", json_string(pickled_maker(value)), plain->error) &&
         put_part(plain, "__arguments__", value->arguments, depth, json) &&
         (pickled_is(value->state, PICKLE_DICT)
              ? put_pairs(plain, value->state, depth, json)
              : put_part(plain, "__state__", value->state, depth, json));
}

static bool convert_container(Plain *plain, Pickled *value, int depth, Json **json) {
  *json = json_new(plain->arena, value->kind == PICKLE_LIST ? json_array() : json_object(),
                   plain->error);
  if (!*json) return false;
  value->is_open = true;
  bool ok = fill(plain, value, depth, *json);
  value->is_open = false;
  if ((*json)->kind == JSON_OBJECT && (*json)->count == 0 && value->items.count) *json = NULL;
  return ok;
}

static bool convert(Plain *plain, Pickled *value, int depth, Json **json) {
  double number;
  Json scalar;
  *json = NULL;
  plain->spent +=
      VALUE_BYTES +
      (value->kind == PICKLE_STRING || value->kind == PICKLE_GLOBAL ? value->text.size : 0);
  plain->is_abridged |= depth > DEEPEST || plain->spent >= BUDGET_BYTES;
  if (depth > DEEPEST || value->is_open || torch_is_tensor(value, &(Pickled *){NULL})) return true;
  switch (value->kind) {
  case PICKLE_NONE: scalar = json_null(); break;
  case PICKLE_BOOL: scalar = json_boolean(value->integer); break;
  case PICKLE_INT: scalar = json_integer(value->integer); break;
  case PICKLE_FLOAT: scalar = json_real(value->real); break;
  case PICKLE_STRING:
  case PICKLE_GLOBAL: scalar = json_string(value->text); break;
  case PICKLE_OBJECT:
    if (text_is(pickled_maker(value), "_codecs.encode")) return true; // bytes, in protocol 2
    if (!read_numpy_scalar(value, &number)) return convert_container(plain, value, depth, json);
    scalar = json_real(number);
    break;
  case PICKLE_LIST:
  case PICKLE_DICT: return convert_container(plain, value, depth, json);
  default: return true;
  }
  *json = json_new(plain->arena, scalar, plain->error);
  return *json != NULL;
}

bool torch_put_plain_values(const Pickle *pickle, Json *object, Error *error) {
  Plain plain = {.arena = object->children.arena, .error = error};
  Json *values, *globals;
  if (!convert(&plain, pickle->root, 0, &values) ||
      !json_put(object, "values", values ? *values : json_object(), error) ||
      (plain.is_abridged && !json_put(object, "abridged", json_boolean(true), error)) ||
      !(globals = json_put(object, "globals", json_array(), error)))
    return false;
  for (size_t i = 0; i < pickle->globals.entries.count; i++)
    if (!json_push(globals, json_string(pickle->globals.entries.items[i].name), error))
      return false;
  return true;
}
