// Python's pickle, protocols 0 to 5, read as data. Nothing is imported or called: a call becomes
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
  PICKLE_BYTES,  // or a string that was too long to keep
  PICKLE_GLOBAL, // `text` is "module.name"
  PICKLE_LIST,   // or a tuple, or a set
  PICKLE_DICT,
  PICKLE_OBJECT,
  PICKLE_PERSISTENT, // `arguments` is its id
} PickleKind;

typedef struct Pickled Pickled;

// A string or bytes, and where the pickle has them.
typedef struct {
  Text text;      // `data` is NULL if they were too many to keep
  Extent *extent; // NULL if the pickle has them only with escapes, as protocol 0 does
  uint64_t offset;
  bool is_unicode;
} PickledString;

typedef LIST(Pickled *) PickledList;

// Values may be shared, and may contain themselves.
struct Pickled {
  uint8_t kind;
  // For whoever walks the values.
  bool is_open;            // the walk is inside it
  bool is_barren;          // it was walked, and held nothing of interest
  bool is_listed;          // it was itself of interest
  bool is_listed_formerly; // the same, in the walk for former names
  union {
    int64_t integer;
    double real;
    Text text;
    PickledString string; // which starts with `text`
    struct {
      PickledList items; // of a list; or keys and values in turn
      Pickled *callable, *arguments;
      union {
        Pickled *state;
        const void *target; // what a persistent id stands for, if the pickle's reader sets it
      };
    };
  };
};

typedef struct {
  Pickled *root;
  PickledList persistent;     // the values of that kind
  PickledList calls_on_bytes; // objects whose first argument is bytes, which may be another pickle
  NameIndex globals;          // each once, in order of appearance
} Pickle;

// Reads one pickle into the arena, and leaves the stream after it. After a failure, `globals` has
// those that were met before it.
bool pickle_read(Stream *stream, Arena *arena, Pickle *pickle, Error *error);

enum { PICKLE_MAGIC_BYTES = 3 };
// Whether these first bytes are how a pickle of protocol 2 or later starts.
bool pickle_has_magic(Text head);

// These take NULL and values of any kind, so that lookups can be nested.

// The text's `data` is NULL unless the value is a string.
Text pickled_text(const Pickled *value);
// NULL unless the value is bytes, however its protocol spells them. If the result `is_unicode`,
// each of its characters stands for a byte.
const PickledString *pickled_bytes(const Pickled *value);
// Copies the bytes, and counts them. False if they were not kept, or are more than `capacity`.
bool pickled_bytes_copy(const PickledString *bytes, void *out, size_t capacity, size_t *size);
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
