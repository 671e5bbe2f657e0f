#include "model/shape.h"

#include <stdio.h>

bool rank_allowed(uint64_t rank, Error *error) {
  return rank <= MAX_RANK ||
         fail(error, FAULT_LIMIT, "a shape's rank of %" PRIu64 " is over the limit of %d", rank,
              MAX_RANK);
}

bool shape_count(Shape shape, uint64_t *elements, Error *error) {
  // Axes of size 0 aside, so that no stride or partial product can overflow either.
  uint64_t product = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] < 0)
      return malformed(error, "the shape %s has a negative dimension", shape_shown(shape).text);
    product = multiply_capped(product, max_u64((uint64_t)shape.dims[axis], 1));
  }
  if (product > MAX_ELEMENTS)
    return fail(error, FAULT_LIMIT, "the shape %s is too large: the limit is 2^56 elements",
                shape_shown(shape).text);
  *elements = shape_elements(shape);
  return true;
}

uint64_t shape_elements(Shape shape) {
  uint64_t product = 1;
  for (int axis = 0; axis < shape.rank; axis++) product *= (uint64_t)shape.dims[axis];
  return product;
}

bool shape_equal(Shape a, Shape b) {
  return a.rank == b.rank &&
         (a.rank <= 0 || !memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims));
}

void shape_strides(Shape shape, int64_t *strides) {
  int64_t stride = 1;
  for (int axis = shape.rank; axis-- > 0; stride *= shape.dims[axis]) strides[axis] = stride;
}

void shape_write(Buffer *out, Shape shape) {
  buffer_add_byte(out, '[');
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axis) buffer_add_byte(out, ',');
    buffer_add_decimal(out, shape.dims[axis]);
  }
  buffer_add_byte(out, ']');
}

Shown shape_shown(Shape shape) {
  char text[MAX_RANK * 21 + 3] = "[";
  size_t size = 1;
  for (int axis = 0; axis < shape.rank; axis++)
    size += (size_t)snprintf(text + size, sizeof text - size, "%s%" PRId64, axis ? "," : "",
                             shape.dims[axis]);
  text[size++] = ']';
  return shown((Text){text, size});
}

bool take_integer(Text *text, int64_t *number) {
  Text rest = *text;
  bool negative = text_take(&rest, "-");
  uint64_t magnitude;
  if (!text_take_number(&rest, &magnitude) || magnitude == INT64_MAX) return false;
  *number = negative ? -(int64_t)magnitude : (int64_t)magnitude;
  *text = rest;
  return true;
}

static bool take_item(Text *text, bool wildcards, int64_t *item) {
  if (!wildcards) return take_integer(text, item);
  if (text_take(text, "..."))
    *item = ANY_AXES;
  else if (text_take(text, "*") || text_take(text, "?") || text_take(text, "None"))
    *item = ANY_SIZE;
  else
    return take_integer(text, item);
  return true;
}

// False if one is opened and not closed.
static bool drop_brackets(Text *text) {
  if (text_take(text, "[")) return text_drop(text, "]");
  if (text_take(text, "(")) return text_drop(text, ")");
  return true;
}

static bool parse_list(Text text, bool wildcards, Numbers *numbers) {
  text = text_trim(text);
  if (text.size == 0 || !drop_brackets(&text)) return false;
  numbers->count = 0;
  for (text = text_trim(text); text.size; text = text_trim(text)) {
    if (numbers->count == MAX_RANK) return false;
    if (!take_item(&text, wildcards, &numbers->items[numbers->count++])) return false;
    text = text_trim(text);
    if (text.size && !text_take(&text, ",") && !text_take(&text, "x")) return false;
  }
  return true;
}

bool numbers_parse(Text text, Numbers *numbers, Error *error) {
  return parse_list(text, false, numbers) ||
         misuse(error, "'%s' is not a list of up to %d whole numbers, such as '[3,3,64]'",
                shown(text).text, MAX_RANK);
}

bool pattern_parse(Text text, Numbers *pattern, Error *error) {
  return parse_list(text, true, pattern) ||
         misuse(error, "'%s' is not a shape pattern, such as '[3, 3, *, *]' or '(..., 768)'",
                shown(text).text);
}

bool pattern_matches(const Numbers *pattern, Shape shape) {
  // On a mismatch, the latest `...` takes one more axis.
  int item = 0, axis = 0, retry_item = -1, retry_axis = 0;
  while (axis < shape.rank) {
    const int64_t *wanted = item < pattern->count ? &pattern->items[item] : NULL;
    if (wanted && *wanted == ANY_AXES) {
      retry_item = ++item;
      retry_axis = axis;
    } else if (wanted && (*wanted == ANY_SIZE || *wanted == shape.dims[axis])) {
      item++;
      axis++;
    } else if (retry_item >= 0) {
      item = retry_item;
      axis = ++retry_axis;
    } else {
      return false;
    }
  }
  while (item < pattern->count && pattern->items[item] == ANY_AXES) item++;
  return item == pattern->count;
}

uint64_t shape_span(Shape shape, const int64_t *strides) {
  uint64_t span = 1;
  for (int axis = 0; axis < shape.rank; axis++)
    span =
        add_capped(span, multiply_capped((uint64_t)shape.dims[axis] - 1, (uint64_t)strides[axis]));
  return span;
}
