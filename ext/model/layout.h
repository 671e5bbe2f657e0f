// How a box's elements lie in memory or in a file. Strides count elements.
#pragma once

#include "model/box.h"

// The axes of a layout, from the slowest to the fastest. Where a pointer is taken, NULL is
// row-major.
typedef struct {
  uint8_t axes[MAX_RANK];
} AxisOrder;

static inline int axis_at(const AxisOrder *order, int place) {
  return order ? order->axes[place] : place;
}

// By falling stride. Axes that tie keep their order.
AxisOrder order_of_strides(int rank, const int64_t *strides);
// Axes of size 1 may stand anywhere.
bool order_is_row_major(Shape shape, const AxisOrder *order);
// The strides of elements that lie back to back in that order.
void packed_strides(Shape shape, const AxisOrder *order, int64_t *strides);

// Where the elements of a box are to be put. It borrows the memory.
typedef struct {
  char *data; // the place of the box's first element
  size_t element_size;
  int64_t strides[MAX_RANK];
} Target;

void target_init_packed(Target *target, void *data, size_t element_size, Shape shape,
                        const AxisOrder *order);
bool target_is_packed(const Target *target, Shape shape, const AxisOrder *order);
// Given the target of `box`, sets that of a part of it.
void target_of_part(const Target *whole, const Box *box, const Box *part, Target *target);

// A box is cut into tiles of `sizes`, but for those at its far edges.
void box_first_tile(const Box *box, const int64_t *sizes, Box *tile);
// False after the last tile.
bool box_next_tile(const Box *box, const int64_t *sizes, const AxisOrder *order, Box *tile);
// For taking the tiles in any order: they are numbered as box_next_tile meets them.
uint64_t box_count_tiles(const Box *box, const int64_t *sizes);
void box_tile_numbered(const Box *box, const int64_t *sizes, const AxisOrder *order,
                       uint64_t number, Box *tile);

// Tiles that suit a copy from one layout to another.
typedef struct {
  const AxisOrder *from, *to;
  uint64_t run;      // elements that should be neighbours in `to`
  uint64_t elements; // at most; what `run` leaves of them goes to long runs in `from`
} TileWish;

void choose_tile(Shape shape, TileWish wish, int64_t *sizes);
