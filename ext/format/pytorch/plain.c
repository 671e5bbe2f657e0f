#include "format/pytorch/plain.h"

#include "format/pytorch/array.h"
#include "format/pytorch/key.h"
#include "format/pytorch/tensor.h"

// Shared values are written out each time, so a small pickle could unfold without end.
enum { DEEPEST = 24, BUDGET_BYTES = 16 * MIB, VALUE_BYTES = 64 };

typedef struct {
  uint64_t spent; // of the budget
  bool is_abridged;
  NumpyScalar scalar; // the latest
  Arena *arena;
  Error *error;
} Plain;

static bool has_budget(const Plain *plain) { return plain->spent < BUDGET_BYTES; }

// False for a value that is left out. An array or an object is empty, until `fill`.
static bool outline(const Pickled *value, Json *json) {
  switch (value->kind) {
  case PICKLE_NONE: *json = json_null(); return true;
  case PICKLE_BOOL: *json = json_boolean(value->integer); return true;
  case PICKLE_INT: *json = json_integer(value->integer); return true;
  case PICKLE_FLOAT: *json = json_real(value->real); return true;
  case PICKLE_STRING:
  case PICKLE_GLOBAL: *json = json_string(value->text); return true;
  case PICKLE_LIST: *json = json_array(); return true;
  case PICKLE_DICT: *json = json_object(); return true;
  case PICKLE_OBJECT: *json = json_object(); return !pickled_bytes(value);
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
    name.size = 0;
    torch_spell_key(&name, dict->items.items[i], i / 2);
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

// While it is open, a value that holds itself is left out of itself.
static bool fill_open(Plain *plain, Pickled *value, int depth, Json *json) {
  value->is_open = true;
  bool ok = fill(plain, value, depth, json);
  value->is_open = false;
  return ok;
}

// The value that overdraws the budget is still written. The loops over its siblings then stop.
static void charge(Plain *plain, const Pickled *value) {
  plain->spent += VALUE_BYTES;
  if (value->kind == PICKLE_STRING || value->kind == PICKLE_GLOBAL)
    plain->spent += value->text.size;
  if (!has_budget(plain)) plain->is_abridged = true;
}

// A NumPy scalar as Python's own, until the next call; any other value as it is.
static const Pickled *as_python(Plain *plain, const Pickled *value) {
  return numpy_read_scalar(value, &plain->scalar) ? &plain->scalar.value : value;
}

static bool convert(Plain *plain, Pickled *value, int depth, Json **json) {
  *json = NULL;
  charge(plain, value);
  if (depth > DEEPEST) {
    plain->is_abridged = true;
    return true;
  }
  if (value->is_open || torch_is_tensor(value)) return true;
  Json outlined;
  if (!outline(as_python(plain, value), &outlined)) return true;

  Json *made = json_new(plain->arena, outlined, plain->error);
  if (!made) return false;
  bool has_children = made->kind == JSON_ARRAY || made->kind == JSON_OBJECT;
  if (has_children && !fill_open(plain, value, depth, made)) return false;
  // A dict of nothing but tensors goes with them.
  bool was_emptied = made->kind == JSON_OBJECT && made->count == 0 && value->items.count > 0;
  if (!was_emptied) *json = made;
  return true;
}

bool torch_put_plain_values(Pickled *root, Json *object, Error *error) {
  Plain plain = {.arena = object->children.arena, .error = error};
  Json *values;
  if (!convert(&plain, root, 0, &values)) return false;
  if (!json_put(object, "values", values ? *values : json_object(), error)) return false;
  return !plain.is_abridged || json_put(object, "abridged", json_boolean(true), error);
}
