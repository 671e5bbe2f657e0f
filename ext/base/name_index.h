// A hash table from names to numbers. A name may have several, kept in the order of adding.
#pragma once

#include "base/arena.h"

typedef struct {
  Text name; // borrowed
  size_t value;
  uint32_t next, last; // among the entries of this name, counted from 1
} NameEntry;

typedef struct {
  LIST(NameEntry) entries;
  struct NameSlot *slots;
  size_t n_slots;
  uint64_t seed;
} NameIndex;

// Optional, on an empty index: saves growing it step by step.
bool name_index_reserve(NameIndex *index, Arena *arena, size_t count, Error *error);
bool name_index_add(NameIndex *index, Arena *arena, Text name, size_t value, Error *error);
// Entries stay valid until the next add.
const NameEntry *name_index_find(const NameIndex *index, Text name);
const NameEntry *name_index_next(const NameIndex *index, const NameEntry *entry);
