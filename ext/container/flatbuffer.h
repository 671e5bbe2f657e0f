// FlatBuffers, read in place with no schema. Every offset is checked. For one thread at a time.
//
// A field that is absent reads as zero, as an empty vector, or as a table with no fields.
#pragma once

#include "base/buffer.h"
#include "io/extent.h"

// Small reads go through a few cached pages, since offsets lead back and forth.
typedef struct {
  Extent *extent; // borrowed; not compressed
  struct FlatPage *pages;
  uint64_t allowance; // bytes that may still be read: shared parts would multiply the work
} Flatbuffer;

typedef struct {
  uint64_t start;            // 0 if it is absent
  uint64_t fields, n_fields; // where the 16-bit offsets of its fields are
} FlatTable;

typedef struct {
  uint64_t start, count; // of its items, which are all within the extent
} FlatVector;

// Call flat_close whether it succeeds or not.
bool flat_open(Flatbuffer *flat, Extent *extent, FlatTable *root, Error *error);
void flat_close(Flatbuffer *flat);

// Fields, by their numbers in the schema. A `width` is at most 8 bytes.
bool flat_number(Flatbuffer *flat, FlatTable table, unsigned field, size_t width, uint64_t *number,
                 Error *error);
bool flat_table(Flatbuffer *flat, FlatTable table, unsigned field, FlatTable *child, Error *error);
bool flat_vector(Flatbuffer *flat, FlatTable table, unsigned field, size_t width,
                 FlatVector *vector, Error *error);
bool flat_tables(Flatbuffer *flat, FlatTable table, unsigned field, FlatVector *vector,
                 Error *error);
// Replaces what `text` held.
bool flat_string(Flatbuffer *flat, FlatTable table, unsigned field, Buffer *text, Error *error);

// Items of vectors. An index that is out of range is the file's fault, and an error.
bool flat_number_at(Flatbuffer *flat, FlatVector vector, uint64_t index, size_t width,
                    uint64_t *number, Error *error);
bool flat_table_at(Flatbuffer *flat, FlatVector vector, uint64_t index, FlatTable *table,
                   Error *error);
