#include "model/box.h"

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

// The first axis of those that each run spans.
static int run_axis(const Box *box, Shape shape) {
  int axis = shape.rank - 1;
  while (axis > 0 && box->size[axis] == shape.dims[axis]) axis--;
  return axis;
}

static uint64_t flat_position(const int64_t *indices, Shape shape) {
  uint64_t position = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    position = position * (uint64_t)shape.dims[axis] + (uint64_t)indices[axis];
  return position;
}

bool box_is_range(const Box *box, Shape shape, uint64_t *first) {
  *first = flat_position(box->start, shape);
  return shape_elements((Shape){run_axis(box, shape), box->size}) == 1;
}

bool box_each_run(const Box *box, Shape shape, RunVisitor *visit, void *context, Error *error) {
  if (shape.rank == 0) return visit(context, 0, 1, error);
  int inner = run_axis(box, shape);
  uint64_t count = shape_elements((Shape){shape.rank - inner, box->size + inner});
  int64_t at[MAX_RANK];
  memcpy(at, box->start, (size_t)shape.rank * sizeof *at);
  for (int axis = 0; axis >= 0;) {
    if (!visit(context, flat_position(at, shape), count, error)) return false;
    for (axis = inner - 1; axis >= 0 && ++at[axis] == box->start[axis] + box->size[axis]; axis--)
      at[axis] = box->start[axis];
  }
  return true;
}
