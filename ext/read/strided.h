// Reading a box out of elements that can only be read in runs. Any thread may call these.
#pragma once

#include "read/piece.h"

// Asking for one more run takes as long as reading this many more bytes.
enum { REQUEST_BYTES = 6 * KIB };

typedef struct {
  // The runs are in order, and don't overlap.
  bool (*read)(const void *context, const ElementRun *runs, size_t count, Error *error);
  const void *context;
  const int64_t *strides; // of the array that the box is in
  bool is_sequential;     // going back is costly
} RunSource;

bool gather_box(const RunSource *source, const Box *box, const Target *target, Error *error);
// The time that gathering a box of that shape takes beyond one plain read, as bytes read.
uint64_t gather_waste(Shape shape, const int64_t *strides, size_t element_size);
