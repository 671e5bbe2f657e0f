#include "format/pytorch/plain.h"

#include "format/pytorch/tensor.h"

// Shared values are written out each time, so a small pickle could unfold without end.
enum { DEEPEST = 24, BUDGET_BYTES = 16 * MIB, VALUE_BYTES = 64 };

typedef struct {
  uint64_t spent; // of the budget
  bool is_abridged;
  Arena *arena;
  Error *error;
} Plain;

static bool has_budget(const Plain *plain) { return plain->spent < BUDGET_BYTES; }

// The first eight characters, of UTF-8 in which each stands for a byte.
static uint64_t decode_latin1(Text text) {
  uint8_t bytes[8] = {0};
  const uint8_t *at = (const uint8_t *)text.data, *end = at + text.size;
  for (size_t i = 0; i < sizeof bytes && at < end; i++) {
    bool is_ascii = at[0] < 0x80;
    bytes[i] = is_ascii ? at[0] : (uint8_t)(at[0] << 6 | (at[1] & 0x3f));
    at += is_ascii ? 1 : 2;
  }
  return load_le(bytes, sizeof bytes);
}

static bool decode_number(Text code, uint64_t bits, double *number) {
  float single;
  memcpy(&single, &bits, sizeof single);
  bool fits_int32 = (int64_t)bits == sign_extend(bits, 32);
  if (text_is(code, "f8"))
    memcpy(number, &bits, sizeof *number);
  else if (text_is(code, "f4"))
    *number = single;
  else if (text_is(code, "i4") || (text_is(code, "i8") && fits_int32))
    *number = (double)sign_extend(bits, 32);
  else
    return false;
  return true;
}

// Protocol 2 writes a NumPy scalar as scalar(dtype(code), encode(its bytes as Latin-1)). The
// dtype's state is (version, byte order, ...).
static bool read_numpy_scalar(const Pickled *object, double *number) {
  if (!text_ends(pickled_maker(object), "multiarray.scalar")) return false;
  const Pickled *dtype = pickled_item(object->arguments, 0);
  const Pickled *encoded = pickled_item(object->arguments, 1);
  if (!pickled_is(dtype, PICKLE_OBJECT) || !pickled_is(encoded, PICKLE_OBJECT)) return false;
  Text code = pickled_text(pickled_item(dtype->arguments, 0));
  Text order = pickled_text(pickled_item(dtype->state, 1));
  Text bytes = pickled_text(pickled_item(encoded->arguments, 0));
  if (!bytes.data || !order.data || text_is(order, ">")) return false;
  return decode_number(code, decode_latin1(bytes), number);
}

// False for a value that is left out. An array or an object is empty, until `fill`.
static bool outline(const Pickled *value, Json *json) {
  double number;
  switch (value->kind) {
  case PICKLE_NONE: *json = json_null(); return true;
  case PICKLE_BOOL: *json = json_boolean(value->integer); return true;
  case PICKLE_INT: *json = json_integer(value->integer); return true;
  case PICKLE_FLOAT: *json = json_real(value->real); return true;
  case PICKLE_STRING:
  case PICKLE_GLOBAL: *json = json_string(value->text); return true;
  case PICKLE_LIST: *json = json_array(); return true;
  case PICKLE_DICT: *json = json_object(); return true;
  case PICKLE_OBJECT:
    if (text_is(pickled_maker(value), "_codecs.encode")) return false; // bytes, in protocol 2
    *json = read_numpy_scalar(value, &number) ? json_real(number) : json_object();
    return true;
  default: return false;
  }
}

// `*json` is NULL for a value that is left out.
static bool convert(Plain *plain, Pickled *value, int depth, Json **json);

static bool put_member(Plain *plain, Text key, Pickled *value, int depth, Json *object) {
  Json *member;
  if (!convert(plain, value, depth + 1, &member)) return false;
  return !member || json_put_at(object, key, *member, plain->error);
}

static bool put_pairs(Plain *plain, const Pickled *dict, int depth, Json *object) {
  Buffer name = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < dict->items.count && has_budget(plain); i += 2) {
    const Pickled *key = dict->items.items[i];
    name.size = 0;
    if (key->kind == PICKLE_STRING)
      buffer_add_text(&name, key->text);
    else
      buffer_add_decimal(&name, key->kind == PICKLE_INT ? key->integer : (int64_t)i / 2);
    plain->spent += name.size;
    ok = buffer_ok(&name, plain->error) &&
         put_member(plain, buffer_text(&name), dict->items.items[i + 1], depth, object);
  }
  buffer_free(&name);
  return ok;
}

static bool put_unless_empty(Plain *plain, Text key, Pickled *part, int depth, Json *object) {
  if (!part || (part->kind == PICKLE_LIST && part->items.count == 0)) return true;
  return put_member(plain, key, part, depth, object);
}

// What is left out becomes null, so that the rest keep their places.
static bool push_items(Plain *plain, const Pickled *list, int depth, Json *array) {
  for (size_t i = 0; i < list->items.count && has_budget(plain); i++) {
    Json *item;
    if (!convert(plain, list->items.items[i], depth + 1, &item)) return false;
    if (!json_push(array, item ? *item : json_null(), plain->error)) return false;
  }
  return true;
}

static bool fill(Plain *plain, const Pickled *value, int depth, Json *json) {
  if (value->kind == PICKLE_LIST) return push_items(plain, value, depth, json);
  if (!put_pairs(plain, value, depth, json)) return false;
  Text maker = pickled_maker(value);
  if (value->kind == PICKLE_DICT || text_is(maker, "collections.OrderedDict")) return true;
  if (!json_put(json, "__class__", json_string(maker), plain->error)) return false;
  if (!put_unless_empty(plain, TEXT("__arguments__"), value->arguments, depth, json)) return false;
  if (pickled_is(value->state, PICKLE_DICT)) return put_pairs(plain, value->state, depth, json);
  return put_unless_empty(plain, TEXT("__state__"), value->state, depth, json);
}

static bool convert(Plain *plain, Pickled *value, int depth, Json **json) {
  *json = NULL;
  bool has_text = value->kind == PICKLE_STRING || value->kind == PICKLE_GLOBAL;
  plain->spent += VALUE_BYTES + (has_text ? value->text.size : 0);
  if (depth > DEEPEST || !has_budget(plain)) plain->is_abridged = true;
  if (depth > DEEPEST || value->is_open || torch_is_tensor(value)) return true;

  Json outlined;
  if (!outline(value, &outlined)) return true;
  Json *made = json_new(plain->arena, outlined, plain->error);
  if (!made) return false;
  if (made->kind == JSON_ARRAY || made->kind == JSON_OBJECT) {
    value->is_open = true;
    bool ok = fill(plain, value, depth, made);
    value->is_open = false;
    if (!ok) return false;
  }
  // A dict of nothing but tensors goes with them.
  bool was_emptied = made->kind == JSON_OBJECT && made->count == 0 && value->items.count > 0;
  if (!was_emptied) *json = made;
  return true;
}

bool torch_put_plain_values(const Pickle *pickle, Json *object, Error *error) {
  Plain plain = {.arena = object->children.arena, .error = error};
  Json *values;
  if (!convert(&plain, pickle->root, 0, &values)) return false;
  if (!json_put(object, "values", values ? *values : json_object(), error)) return false;
  if (plain.is_abridged && !json_put(object, "abridged", json_boolean(true), error)) return false;
  Json *globals = json_put(object, "globals", json_array(), error);
  if (!globals) return false;
  for (size_t i = 0; i < pickle->globals.entries.count; i++)
    if (!json_push(globals, json_string(pickle->globals.entries.items[i].name), error))
      return false;
  return true;
}
