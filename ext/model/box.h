// Rectangular parts of a tensor. A flat range is a few boxes.
#pragma once

#include "model/shape.h"

typedef struct {
  int rank;
  int64_t start[MAX_RANK], size[MAX_RANK];
} Box;

static inline Shape box_shape(const Box *box) { return (Shape){box->rank, box->size}; }
static inline uint64_t box_elements(const Box *box) { return shape_elements(box_shape(box)); }

void box_of_shape(Shape shape, Box *box);
// The largest box of at most `count` (above 0) consecutive elements that starts at `first`.
void box_of_range(Shape shape, uint64_t first, uint64_t count, Box *box);
// Whether its elements are consecutive in `shape`.
bool box_is_range(const Box *box, Shape shape);

// Sets `shared` to what the box has in common with the one at `start`. False if that is nothing.
bool box_intersect(const Box *box, const int64_t *start, const int64_t *size, Box *shared);
// Gives the box coordinates that count from `origin`.
void box_move_origin(Box *box, const int64_t *origin);
