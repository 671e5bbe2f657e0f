#include "base/name_index.h"

#include <xxhash.h>

struct NameSlot {
  uint32_t hash;
  uint32_t entry; // counted from 1; 0 in an empty slot
};

static uint32_t hash_of(const NameIndex *index, Text name) {
  return (uint32_t)XXH3_64bits_withSeed(name.data, name.size, index->seed);
}

static struct NameSlot *find_slot(const NameIndex *index, Text name, uint32_t hash) {
  for (size_t at = hash;; at++) {
    struct NameSlot *slot = &index->slots[at & (index->n_slots - 1)];
    if (!slot->entry) return slot;
    if (slot->hash == hash && text_equal(index->entries.items[slot->entry - 1].name, name))
      return slot;
  }
}

static bool resize(NameIndex *index, Arena *arena, size_t count, Error *error) {
  size_t n_old = index->n_slots, n_new = 8;
  while (n_new < count * 2) n_new *= 2;
  struct NameSlot *old = index->slots, *slots = NEW(arena, struct NameSlot, n_new, error);
  if (!slots) return false;
  // An address varies from run to run, so a file can't hold names that are known to collide.
  if (!old) index->seed = (uintptr_t)slots;
  index->slots = slots;
  index->n_slots = n_new;
  for (size_t i = 0; old && i < n_old; i++)
    if (old[i].entry)
      *find_slot(index, index->entries.items[old[i].entry - 1].name, old[i].hash) = old[i];
  return true;
}

bool name_index_reserve(NameIndex *index, Arena *arena, size_t count, Error *error) {
  index->entries.items = NEW(arena, NameEntry, count, error);
  if (!index->entries.items) return false;
  index->entries.capacity = count;
  return resize(index, arena, count, error);
}

bool name_index_add(NameIndex *index, Arena *arena, Text name, size_t value, Error *error) {
  size_t count = index->entries.count + 1;
  if (count * 2 > index->n_slots && !resize(index, arena, count, error)) return false;
  NameEntry entry = {.name = name, .value = value, .last = (uint32_t)count};
  if (!APPEND(arena, index->entries, entry, error)) return false;
  uint32_t hash = hash_of(index, name);
  struct NameSlot *slot = find_slot(index, name, hash);
  if (slot->entry) {
    NameEntry *first = &index->entries.items[slot->entry - 1];
    index->entries.items[first->last - 1].next = (uint32_t)count;
    first->last = (uint32_t)count;
  } else {
    *slot = (struct NameSlot){hash, (uint32_t)count};
  }
  return true;
}

const NameEntry *name_index_find(const NameIndex *index, Text name) {
  if (!index->n_slots) return NULL;
  uint32_t entry = find_slot(index, name, hash_of(index, name))->entry;
  return entry ? &index->entries.items[entry - 1] : NULL;
}

const NameEntry *name_index_next(const NameIndex *index, const NameEntry *entry) {
  return entry->next ? &index->entries.items[entry->next - 1] : NULL;
}
