#include "model/layout.h"

#include <assert.h>

AxisOrder order_of_strides(int rank, const int64_t *strides) {
  AxisOrder order = {0};
  for (int axis = 0; axis < rank; axis++) {
    int place = axis;
    for (; place > 0 && strides[order.axes[place - 1]] < strides[axis]; place--)
      order.axes[place] = order.axes[place - 1];
    order.axes[place] = (uint8_t)axis;
  }
  return order;
}

bool order_is_row_major(Shape shape, const AxisOrder *order) {
  int previous = -1;
  for (int place = 0; place < shape.rank; place++) {
    int axis = axis_at(order, place);
    if (shape.dims[axis] == 1) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

void packed_strides(Shape shape, const AxisOrder *order, int64_t *strides) {
  int64_t stride = 1;
  for (int place = shape.rank - 1; place >= 0; place--) {
    int axis = axis_at(order, place);
    strides[axis] = stride;
    stride *= shape.dims[axis];
  }
}

void target_init_packed(Target *target, void *data, size_t element_size, Shape shape,
                        const AxisOrder *order) {
  target->data = data;
  target->element_size = element_size;
  packed_strides(shape, order, target->strides);
}

bool target_is_packed(const Target *target, Shape shape, const AxisOrder *order) {
  int64_t packed[MAX_RANK];
  packed_strides(shape, order, packed);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] > 1 && target->strides[axis] != packed[axis]) return false;
  return true;
}

void target_of_part(const Target *whole, const Box *box, const Box *part, Target *target) {
  int64_t offset = 0;
  for (int axis = 0; axis < box->rank; axis++) {
    offset += (part->start[axis] - box->start[axis]) * whole->strides[axis];
    target->strides[axis] = whole->strides[axis];
  }
  target->data = whole->data + (size_t)offset * whole->element_size;
  target->element_size = whole->element_size;
}

void box_first_tile(const Box *box, const int64_t *sizes, Box *tile) {
  tile->rank = box->rank;
  for (int axis = 0; axis < box->rank; axis++) {
    tile->start[axis] = box->start[axis];
    tile->size[axis] = min_i64(sizes[axis], box->size[axis]);
  }
}

bool box_next_tile(const Box *box, const int64_t *sizes, const AxisOrder *order, Box *tile) {
  for (int place = box->rank - 1; place >= 0; place--) {
    int axis = axis_at(order, place);
    int64_t end = box->start[axis] + box->size[axis];
    int64_t next = tile->start[axis] + sizes[axis];
    tile->start[axis] = next < end ? next : box->start[axis];
    tile->size[axis] = min_i64(sizes[axis], end - tile->start[axis]);
    if (next < end) return true;
  }
  return false;
}

static uint64_t tiles_along(const Box *box, const int64_t *sizes, int axis) {
  return divide_up((uint64_t)box->size[axis], (uint64_t)sizes[axis]);
}

uint64_t box_count_tiles(const Box *box, const int64_t *sizes) {
  uint64_t count = 1;
  for (int axis = 0; axis < box->rank; axis++) count *= tiles_along(box, sizes, axis);
  return count;
}

void box_tile_numbered(const Box *box, const int64_t *sizes, const AxisOrder *order,
                       uint64_t number, Box *tile) {
  tile->rank = box->rank;
  for (int place = box->rank - 1; place >= 0; place--) {
    int axis = axis_at(order, place);
    int64_t offset = (int64_t)(number % tiles_along(box, sizes, axis)) * sizes[axis];
    tile->start[axis] = box->start[axis] + offset;
    tile->size[axis] = min_i64(sizes[axis], box->size[axis] - offset);
    number /= tiles_along(box, sizes, axis);
  }
}

// Widens the tile along the fastest axes, as far as `most` elements.
static void widen_tile(Shape shape, const AxisOrder *order, uint64_t most, int64_t *sizes) {
  for (int place = shape.rank - 1; place >= 0; place--) {
    int axis = axis_at(order, place);
    uint64_t across = shape_elements((Shape){shape.rank, sizes}) / (uint64_t)sizes[axis];
    sizes[axis] = (int64_t)min_u64(most / across, (uint64_t)shape.dims[axis]);
    if (sizes[axis] < shape.dims[axis]) return;
  }
}

void choose_tile(Shape shape, TileWish wish, int64_t *sizes) {
  assert(wish.run > 0 && wish.elements > 0);
  for (int axis = 0; axis < shape.rank; axis++) sizes[axis] = 1;
  widen_tile(shape, wish.to, min_u64(wish.run, wish.elements), sizes);
  widen_tile(shape, wish.from, wish.elements, sizes);
}
