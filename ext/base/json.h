// JSON values, and their parsing and writing. A value lives in an arena and is freed with it.
// Any thread may read one that no thread is changing.
//
//   Json *config = json_parse(text, arena, error);
//   Text type = json_text(json_get(config, "model_type"));
//
//   Json *object = json_new(arena, json_object(), error);
//   Json *tags = json_put(object, "tags", json_array(), error);
//   json_push(tags, json_string(TEXT("serve")), error);
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

typedef enum {
  JSON_NULL,
  JSON_BOOLEAN,
  JSON_INTEGER,
  JSON_REAL,
  JSON_STRING,
  JSON_ARRAY,
  JSON_OBJECT,
} JsonKind;

typedef struct Json Json;
struct Json {
  JsonKind kind;
  uint32_t count; // of an array's items or an object's members; 0 for other kinds
  Text key;       // if it is a member of an object; NUL-terminated
  Json *next;     // in the same array or object
  union {
    bool boolean;
    int64_t integer;
    double real;
    Text string; // once in an arena: UTF-8 and NUL-terminated, though it may hold NULs too
    struct {
      Json *first, *last;
      Arena *arena;
      struct JsonIndex *index; // only a large object has one
    } children;
  };
};

// Reading. These take NULL and values of any kind, so that lookups can be nested.

static inline bool json_is(const Json *value, JsonKind kind) {
  return value && value->kind == kind;
}
// The text's `data` is NULL unless the value is a string.
static inline Text json_text(const Json *value) {
  return json_is(value, JSON_STRING) ? value->string : (Text){0};
}
// The first item or member. The rest follow by `next`, in the order of adding.
static inline const Json *json_first(const Json *value) {
  return value && value->count ? value->children.first : NULL;
}
const Json *json_get_at(const Json *object, Text key);
static inline const Json *json_get(const Json *object, const char *key) {
  return json_get_at(object, text_of(key));
}
// SQLite has no booleans, so json_object('overwrite', true) gives 1. False if it is no flag.
bool json_read_flag(const Json *value, bool *flag);
// A number, or one of the strings that json_real makes. False if it is neither.
bool json_read_real(const Json *value, double *real);

// Building. These describe a value, to be given to json_new, json_put or json_push.

static inline Json json_null(void) { return (Json){.kind = JSON_NULL}; }
static inline Json json_boolean(bool value) {
  return (Json){.kind = JSON_BOOLEAN, .boolean = value};
}
static inline Json json_integer(int64_t value) {
  return (Json){.kind = JSON_INTEGER, .integer = value};
}
// NaN and the infinities, which JSON lacks, become strings.
Json json_real(double value);
static inline Json json_string(Text value) { return (Json){.kind = JSON_STRING, .string = value}; }
static inline Json json_array(void) { return (Json){.kind = JSON_ARRAY, .children = {0}}; }
static inline Json json_object(void) { return (Json){.kind = JSON_OBJECT, .children = {0}}; }

// Each returns the value as it was stored, to be filled if it is an array or an object.
// Keys and strings are copied, with bytes that aren't UTF-8 as \xNN. The children that a value
// already has are not: they must last as long as the copy, and only the copy may be added to.
Json *json_new(Arena *arena, Json value, Error *error);
Json *json_push(Json *array, Json value, Error *error);
// A key that is there already keeps its place, and takes the new value.
Json *json_put_at(Json *object, Text key, Json value, Error *error);
static inline Json *json_put(Json *object, const char *key, Json value, Error *error) {
  return json_put_at(object, text_of(key), value, error);
}

// Adds a value as it is, with no copies or checks: for one that was made in the parent's arena. A
// member's key must be set, and new to the object.
bool json_adopt(Json *parent, Json *child, Error *error);

// Parsing is strict: it refuses repeated keys, NULs in keys, integers beyond int64, and whatever
// is not Unicode. Errors never quote the text.

Json *json_parse(Text text, Arena *arena, Error *error);

// Both are borrowed for the length of the call.
typedef bool MemberVisitor(void *context, Text key, const Json *value, Error *error);

// Holds one member at a time, since a whole tree takes many times the memory of its text.
// The keys of this outermost object may hold NULs, and repeats are left for the visitor to find.
bool json_each_member(Text object, MemberVisitor *visit, void *context, Error *error);

// Writing is compact, with members in the order of adding.

void json_write(Buffer *out, const Json *value);
// But this puts each member of an object on a line of its own, for files that people read.
void json_write_indented(Buffer *out, const Json *value);
// `string` must be UTF-8.
void json_write_string(Buffer *out, Text string);
bool json_to_text(const Json *value, Arena *arena, Text *text, Error *error);
