#include "model/box.h"

void box_of_shape(Shape shape, Box *box) {
  box->rank = shape.rank;
  for (int axis = 0; axis < shape.rank; axis++) {
    box->start[axis] = 0;
    box->size[axis] = shape.dims[axis];
  }
}

void box_of_range(Shape shape, uint64_t first, uint64_t count, Box *box) {
  box->rank = shape.rank;
  bool whole_so_far = true;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    uint64_t size = (uint64_t)shape.dims[axis], start = first % size;
    uint64_t taken = whole_so_far ? min_u64(count, size - start) : 1;
    box->start[axis] = (int64_t)start;
    box->size[axis] = (int64_t)taken;
    whole_so_far = whole_so_far && taken == size;
    first /= size;
    count /= size;
  }
}

bool box_is_range(const Box *box, Shape shape) {
  int partial = shape.rank - 1;
  while (partial > 0 && box->size[partial] == shape.dims[partial]) partial--;
  for (int axis = 0; axis < partial; axis++)
    if (box->size[axis] > 1) return false;
  return true;
}

bool box_intersect(const Box *box, const int64_t *start, const int64_t *size, Box *shared) {
  shared->rank = box->rank;
  bool is_empty = false;
  for (int axis = 0; axis < box->rank; axis++) {
    int64_t end = min_i64(box->start[axis] + box->size[axis], start[axis] + size[axis]);
    shared->start[axis] = max_i64(box->start[axis], start[axis]);
    shared->size[axis] = end - shared->start[axis];
    is_empty |= shared->size[axis] <= 0;
  }
  return !is_empty;
}

void box_move_origin(Box *box, const int64_t *origin) {
  for (int axis = 0; axis < box->rank; axis++) box->start[axis] -= origin[axis];
}
