#include "container/hdf5/global_heap.h"

// The head of a collection, and of each object in it, is 8 bytes and a size, padded alike.
enum { BYTES_BEFORE_SIZE = 8, HEAD_BYTES = 16, NUMBER_BYTES = 2 };

struct Collection {
  NameIndex places; // by the bytes of an object's number
  LIST(Text) objects;
};

static bool add_objects(Hdf5 *file, Fields fields, struct Collection *collection, Error *error) {
  Arena *arena = &file->lasting;
  while (fields.rest.size >= HEAD_BYTES) {
    Fields head = fields_part(&fields, HEAD_BYTES);
    Text number = fields_text(&head, NUMBER_BYTES);
    bool is_free_space = load_le(number.data, NUMBER_BYTES) == 0;
    if (is_free_space) break;
    fields_skip(&head, BYTES_BEFORE_SIZE - NUMBER_BYTES);
    uint64_t size = hdf5_take_length(file, &head);
    Text padded = fields_text(&fields, padded_to_8(size));
    if (!fields_ok(&fields, "global heap", error)) return false;
    size_t place = collection->objects.count;
    if (!APPEND(arena, collection->objects, text_head(padded, size), error)) return false;
    if (!name_index_add(&collection->places, arena, number, place, error)) return false;
  }
  return true;
}

static bool add_collection(Hdf5 *file, uint64_t address, Error *error) {
  Arena *arena = &file->lasting;
  Fields head, fields;
  if (!hdf5_fetch_signed(file, "GCOL", address, HEAD_BYTES, &head, error)) return false;
  fields_skip(&head, BYTES_BEFORE_SIZE - SIGNATURE_BYTES);
  if (!hdf5_fetch(file, address, hdf5_take_length(file, &head), &fields, error)) return false;
  if (!arena_text(arena, fields.rest, &fields.rest, error)) return false;
  fields_skip(&fields, HEAD_BYTES);
  struct Collection collection = {0};
  if (!add_objects(file, fields, &collection, error)) return false;

  size_t place = file->collections.count;
  const uint64_t *key = arena_copy(arena, &address, sizeof address, error);
  if (!key || !APPEND(arena, file->collections, collection, error)) return false;
  return name_index_add(&file->collection_places, arena, address_key(key), place, error);
}

bool hdf5_heap_text(Hdf5 *file, Fields element, Text *text, Error *error) {
  uint64_t size = fields_number(&element, 4);
  uint64_t address = hdf5_take_address(file, &element);
  Text number = fields_text(&element, NUMBER_BYTES);
  *text = TEXT("");
  if (!fields_ok(&element, "string", error)) return false;
  if (size == 0) return true;

  const NameEntry *known = name_index_find(&file->collection_places, address_key(&address));
  size_t place = known ? known->value : file->collections.count;
  if (!known && !add_collection(file, address, error)) return false;
  const struct Collection *collection = &file->collections.items[place];
  const NameEntry *entry = name_index_find(&collection->places, number);
  if (!entry || collection->objects.items[entry->value].size != size)
    return malformed(error, "a string is missing from the heap at address %" PRIu64, address);
  *text = collection->objects.items[entry->value];
  return hdf5_spend(file, size, error);
}
