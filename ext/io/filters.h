// The filters that one of HDF5's chunks has been through, and undoing them. Any thread may.
#pragma once

#include "base/error.h"

typedef enum { FILTER_NONE, FILTER_ZLIB, FILTER_SHUFFLE, FILTER_FLETCHER32 } Filter;

// All zeros means none.
typedef struct {
  uint8_t steps;        // two bits for each Filter, with the first to be applied lowest
  uint8_t element_size; // by which the bytes are shuffled
} Filters;

// False if it can't be undone: it is FILTER_NONE, a fifth filter, or a second compression.
bool filters_add(Filters *filters, Filter filter);
// `mask` has a bit for each filter to leave out, with the first to be applied lowest.
Filters filters_without(Filters filters, uint64_t mask);
// Fails unless that gives exactly `size` bytes, and every checksum on the way matches.
bool filters_undo(Filters filters, Text stored, void *out, size_t size, Error *error);
