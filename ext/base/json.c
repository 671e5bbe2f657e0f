#include "base/json.h"

#include <assert.h>
#include <math.h>

#include "base/name_index.h"

// A smaller object is quicker to search than to index.
enum { FEWEST_INDEXED_MEMBERS = 16 };

struct JsonIndex {
  NameIndex places; // in `members`
  LIST(Json *) members;
};

static Json *find_member(const Json *object, Text key) {
  const struct JsonIndex *index = object->children.index;
  if (index) {
    const NameEntry *entry = name_index_find(&index->places, key);
    return entry ? index->members.items[entry->value] : NULL;
  }
  for (Json *member = object->children.first; member; member = member->next)
    if (member->key.size == key.size && text_equal(member->key, key)) return member;
  return NULL;
}

const Json *json_get_at(const Json *object, Text key) {
  return json_is(object, JSON_OBJECT) ? find_member(object, key) : NULL;
}

bool json_read_flag(const Json *value, bool *flag) {
  if (json_is(value, JSON_BOOLEAN)) {
    *flag = value->boolean;
    return true;
  }
  if (!json_is(value, JSON_INTEGER)) return false;
  *flag = value->integer == 1;
  return value->integer == 0 || value->integer == 1;
}

Json json_real(double value) {
  if (isnan(value)) return json_string(TEXT("NaN"));
  if (isinf(value)) return json_string(value > 0 ? TEXT("Infinity") : TEXT("-Infinity"));
  return (Json){.kind = JSON_REAL, .real = value};
}

static bool is_ascii(Text text) {
  uint8_t all_bits = 0;
  for (size_t i = 0; i < text.size; i++) all_bits |= (uint8_t)text.data[i];
  return all_bits < 0x80;
}

static bool copy_as_utf8(Arena *arena, Text text, Text *copy, Error *error) {
  if (is_ascii(text) || is_utf8(text)) return arena_text(arena, text, copy, error);
  size_t capacity = (text.size + 1) * strlen("\\xNN") + 1;
  char *escaped = NEW(arena, char, capacity, error);
  if (!escaped) return false;
  text_escape(text, escaped, capacity);
  *copy = text_of(escaped);
  return true;
}

Json *json_new(Arena *arena, Json value, Error *error) {
  Json *stored = NEW(arena, Json, 1, error);
  if (!stored) return NULL;
  *stored = value;
  stored->key = (Text){0};
  stored->next = NULL;
  if (value.kind == JSON_ARRAY || value.kind == JSON_OBJECT) stored->children.arena = arena;
  if (value.kind == JSON_STRING && !copy_as_utf8(arena, value.string, &stored->string, error))
    return NULL;
  return stored;
}

// Adds the members that the index lacks.
static bool update_index(Json *object, Error *error) {
  Arena *arena = object->children.arena;
  if (!object->children.index) object->children.index = NEW(arena, struct JsonIndex, 1, error);
  struct JsonIndex *index = object->children.index;
  if (!index) return false;
  size_t n_indexed = index->members.count;
  Json *member = n_indexed ? index->members.items[n_indexed - 1]->next : object->children.first;
  for (; member; member = member->next) {
    if (!APPEND(arena, index->members, member, error)) return false;
    if (!name_index_add(&index->places, arena, member->key, n_indexed++, error)) return false;
  }
  return true;
}

bool json_adopt(Json *parent, Json *child, Error *error) {
  if (parent->count)
    parent->children.last->next = child;
  else
    parent->children.first = child;
  parent->children.last = child;
  parent->count++;
  bool is_indexed = parent->kind == JSON_OBJECT && parent->count >= FEWEST_INDEXED_MEMBERS;
  return !is_indexed || update_index(parent, error);
}

Json *json_push(Json *array, Json value, Error *error) {
  assert(array->kind == JSON_ARRAY && array->children.arena);
  Json *item = json_new(array->children.arena, value, error);
  return item && json_adopt(array, item, error) ? item : NULL;
}

Json *json_put_at(Json *object, Text key, Json value, Error *error) {
  assert(object->kind == JSON_OBJECT && object->children.arena);
  Json *member = json_new(object->children.arena, value, error);
  if (!member || !copy_as_utf8(object->children.arena, key, &member->key, error)) return NULL;
  Json *earlier = find_member(object, member->key);
  if (earlier) {
    member->next = earlier->next;
    *earlier = *member;
    return earlier;
  }
  return json_adopt(object, member, error) ? member : NULL;
}

bool json_read_real(const Json *value, double *real) {
  if (json_is(value, JSON_INTEGER))
    *real = (double)value->integer;
  else if (json_is(value, JSON_REAL))
    *real = value->real;
  else if (text_is(json_text(value), "NaN"))
    *real = NAN;
  else if (text_is(json_text(value), "Infinity"))
    *real = INFINITY;
  else if (text_is(json_text(value), "-Infinity"))
    *real = -INFINITY;
  else
    return false;
  return true;
}
