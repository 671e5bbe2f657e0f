// Rectangular parts of a tensor. A flat range is a few boxes, and a box is a series of flat runs.
#pragma once

#include "model/shape.h"

typedef struct {
  int rank;
  int64_t start[MAX_RANK], size[MAX_RANK];
} Box;

static inline Shape box_shape(const Box *box) { return (Shape){box->rank, box->size}; }
static inline uint64_t box_elements(const Box *box) { return shape_elements(box_shape(box)); }

// The largest box of at most `count` (above 0) consecutive elements that starts at `first`.
void box_of_range(Shape shape, uint64_t first, uint64_t count, Box *box);
// Whether its elements are consecutive in `shape`, and if so from where.
bool box_is_range(const Box *box, Shape shape, uint64_t *first);

typedef bool RunVisitor(void *context, uint64_t first, uint64_t count, Error *error);
// Visits the longest runs of consecutive elements, in order.
bool box_each_run(const Box *box, Shape shape, RunVisitor *visit, void *context, Error *error);
