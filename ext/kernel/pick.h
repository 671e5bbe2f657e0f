// Picking items by their indices. Any thread may call it.
#pragma once

#include "base/bytes.h"

// `from` has `n_rows` rows of `width` items, which are numbered from `first` in each. `to` has as
// many rows, with a place for each index.
typedef struct {
  const int64_t *indices;
  size_t n_indices;
  int64_t first;
  size_t width, n_rows, item_size;
} Picking;

// The place of an index that is outside the rows is left as it is.
void pick_items(const Picking *picking, const void *from, void *to);
