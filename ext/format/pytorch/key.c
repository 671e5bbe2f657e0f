#include "format/pytorch/key.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "format/pytorch/array.h"

static bool reads_back(const char *text, double value, bool is_single) {
  return is_single ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value;
}

// As Python does: with the fewest digits that tell it from other floats.
static void spell_float(Buffer *out, double value, bool is_single) {
  enum { MOST_DECIMALS = 21 };
  bool is_plain = value == 0 || (fabs(value) >= 1e-4 && fabs(value) < 1e16);
  char text[64];
  for (int decimals = is_plain ? 1 : 0; decimals <= MOST_DECIMALS; decimals++) {
    snprintf(text, sizeof text, is_plain ? "%.*f" : "%.*e", decimals, value);
    if (reads_back(text, value, is_single)) break;
  }
  // Whatever is no part of a number in C is the locale's point.
  const char *number_parts = "0123456789+-einfa";
  size_t before_point = strspn(text, number_parts);
  buffer_add(out, text, before_point);
  if (!text[before_point]) return;
  buffer_add_byte(out, '.');
  const char *point = text + before_point;
  buffer_add_text(out, text_of(point + strcspn(point, number_parts)));
}

static bool spell_bytes(Buffer *out, const Pickled *key) {
  const PickledString *stored = pickled_bytes(key);
  char bytes[MAX_SCALAR_BYTES];
  size_t size;
  if (!stored || !pickled_bytes_copy(stored, bytes, sizeof bytes, &size)) return false;
  buffer_add(out, bytes, size);
  return true;
}

static bool spell_value(Buffer *out, const Pickled *key) {
  NumpyScalar scalar;
  bool is_numpy = numpy_read_scalar(key, &scalar);
  if (is_numpy) key = &scalar.value;
  switch (key->kind) {
  case PICKLE_STRING:
    buffer_add_text(out, text_head(key->text, min_u64(key->text.size, MAX_NAME_BYTES + 1)));
    return true;
  case PICKLE_NONE: buffer_add_text(out, TEXT("None")); return true;
  case PICKLE_BOOL: buffer_add_text(out, key->integer ? TEXT("True") : TEXT("False")); return true;
  case PICKLE_INT: buffer_add_decimal(out, key->integer); return true;
  case PICKLE_FLOAT: spell_float(out, key->real, is_numpy && scalar.is_single); return true;
  default: return spell_bytes(out, key);
  }
}

// An enum's member is a call of its class with its value or, from some versions of Python,
// getattr(class, name). NULL if the key is neither.
static const Pickled *enum_value(const Pickled *key) {
  static const char *const getters[] = {"builtins.getattr", "__builtin__.getattr", NULL};
  if (key->kind != PICKLE_OBJECT || key->state) return NULL;
  if (text_is_any(pickled_maker(key), getters)) return pickled_item(key->arguments, 1);
  return pickled_item(key->arguments, 1) ? NULL : pickled_item(key->arguments, 0);
}

void torch_spell_key(Buffer *out, const Pickled *key, size_t position) {
  if (key && spell_value(out, key)) return;
  const Pickled *value = key ? enum_value(key) : NULL;
  if (value && spell_value(out, value)) return;
  buffer_add_decimal(out, (int64_t)position);
}
