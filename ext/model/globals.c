#include "model/globals.h"

bool globals_add(NameIndex *globals, Arena *arena, const NameIndex *names, Error *error) {
  for (size_t i = 0; i < names->entries.count; i++) {
    Text name = names->entries.items[i].name;
    if (name_index_find(globals, name)) continue;
    if (!arena_text(arena, name, &name, error)) return false;
    if (!name_index_add(globals, arena, name, 0, error)) return false;
  }
  return true;
}

bool globals_put(const NameIndex *globals, Json *object, Error *error) {
  Json *array = json_put(object, "globals", json_array(), error);
  if (!array) return false;
  for (size_t i = 0; i < globals->entries.count; i++)
    if (!json_push(array, json_string(globals->entries.items[i].name), error)) return false;
  return true;
}
