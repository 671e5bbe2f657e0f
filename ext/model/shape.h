// Shapes, and their spelling in SQL.
#pragma once

#include "base/arena.h"
#include "base/bounds.h"
#include "base/buffer.h"

typedef struct {
  int rank;            // -1 if unknown, which only a variable's can be
  const int64_t *dims; // borrowed
} Shape;

// Checks that it can be a tensor's shape, and counts the elements.
bool shape_count(Shape shape, uint64_t *elements, Error *error);
bool rank_allowed(uint64_t rank, Error *error);
// Of a shape that has been checked, or a part of one.
uint64_t shape_elements(Shape shape);
bool shape_equal(Shape a, Shape b);
void shape_strides(Shape shape, int64_t *strides);
// How many stored elements a view reaches over. It must not be empty.
uint64_t shape_span(Shape shape, const int64_t *strides);
// "[3,3,64]".
void shape_write(Buffer *out, Shape shape);
Shown shape_shown(Shape shape);

// In a pattern: `*`, and `...`.
#define ANY_SIZE INT64_MIN
#define ANY_AXES (INT64_MIN + 1)

typedef struct {
  int count;
  int64_t items[MAX_RANK];
} Numbers;

static inline Shape numbers_shape(const Numbers *numbers) {
  return (Shape){numbers->count, numbers->items};
}

// Reads "[3, 3]", "(3,)", "3, 3" or "3x3".
bool numbers_parse(Text text, Numbers *numbers, Error *error);
// The same, with wildcards.
bool pattern_parse(Text text, Numbers *pattern, Error *error);
bool pattern_matches(const Numbers *pattern, Shape shape);
// Takes a possibly negative decimal number off the start of `text`.
bool take_integer(Text *text, int64_t *number);
