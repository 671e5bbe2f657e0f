// The heap in which an object with many links or attributes keeps them. It is fetched whole, into
// the file's scratch arena.
#pragma once

#include "container/hdf5/file.h"

typedef struct {
  Hdf5 *file;
  unsigned offset_bytes, size_bytes; // of the fields of an ID
  LIST(struct HeapBlock) blocks;     // by rising offset
  NameIndex huge_places;
  LIST(struct HugeObject) huge_objects; // which are too large for a block
} FractalHeap;

bool hdf5_read_heap(Hdf5 *file, uint64_t address, FractalHeap *heap, Error *error);
bool hdf5_heap_object(const FractalHeap *heap, Fields id, Fields *object, Error *error);
