// Python's pickle, protocols 1 to 5, read as data. Nothing is imported or called: a call becomes
// an inert object that remembers what would have been called, and with what.
#pragma once

#include "base/name_index.h"
#include "io/stream.h"

typedef enum {
  PICKLE_NONE,
  PICKLE_BOOL,
  PICKLE_INT,
  PICKLE_BIG_INT, // `text` has its little-endian bytes, or its digits
  PICKLE_FLOAT,
  PICKLE_STRING,
  PICKLE_BYTES,  // skipped; `integer` is their number
  PICKLE_GLOBAL, // `text` is "module.name"
  PICKLE_LIST,   // or a tuple, or a set
  PICKLE_DICT,
  PICKLE_OBJECT,
  PICKLE_PERSISTENT, // `arguments` is its id
} PickleKind;

typedef struct Pickled Pickled;
typedef LIST(Pickled *) PickledList;

// Values may be shared, and may contain themselves.
struct Pickled {
  uint8_t kind;
  // For whoever walks the values.
  bool is_open;   // the walk is inside it
  bool is_barren; // it was walked, and held nothing of interest
  bool is_listed; // it was itself of interest
  union {
    int64_t integer;
    double real;
    Text text;
    struct {
      PickledList items; // of a list; or keys and values in turn
      Pickled *callable, *arguments, *state;
    };
  };
};

typedef struct {
  Pickled *root;
  PickledList persistent_ids;
  NameIndex globals; // each once, in order of appearance
} Pickle;

// Reads one pickle into the arena, and leaves the stream after it.
bool pickle_read(Stream *stream, Arena *arena, Pickle *pickle, Error *error);

// These take NULL and values of any kind, so that lookups can be nested.

// The text's `data` is NULL unless the value is a string.
Text pickled_text(const Pickled *value);
// False unless the value is a whole number that is not negative.
bool pickled_count(const Pickled *value, uint64_t *count);
// A global's name without its module; empty for any other value.
Text pickled_last_word(const Pickled *global);
// Item `index` of a list or tuple; NULL if there is none.
const Pickled *pickled_item(const Pickled *list, size_t index);
// The value under a string key, in a dict or a dict-like object; NULL if there is none.
const Pickled *pickled_get(const Pickled *dict, const char *key);
// "module.name" of what an object was made by; empty for any other value.
Text pickled_maker(const Pickled *value);

static inline bool pickled_is(const Pickled *value, PickleKind kind) {
  return value && value->kind == kind;
}

static inline bool pickled_has_items(const Pickled *value) {
  return value && value->kind >= PICKLE_LIST && value->kind <= PICKLE_OBJECT;
}
