#include "read/stage.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "io/scratch.h"
#include "read/strided.h"

enum {
  SMALLEST_STAGED_BYTES = 256 * KIB,
  TILE_BYTES = 4 * MIB,
  TILE_RUN_BYTES = 4 * KIB,
  COPYING_COST = 14,     // of making and reading the copy, in plain reads of the tensor
  TOLERATED_WASTE = 3,   // before it is made, in the same unit
  MOST_COPIERS = 2,      // threads, each of which holds a tile
  MOST_OPEN_STAGES = 64, // in the process, since each takes a descriptor
  MOST_STREAMS = 4,      // that are kept open side by side, each with its window
  PAUSE_NS = 100000,
};

typedef enum { STAGE_UNUSED, STAGE_COPYING, STAGE_READY, STAGE_ABANDONED } StageState;

typedef struct Stage {
  pthread_mutex_t lock; // guards all of this. The copy's description is fixed once it is begun
  StageState state;
  uint64_t waste; // so far, as bytes read
  uint64_t n_begun, n_copied;
  unsigned n_copiers;

  int scratch; // -1 if there is none
  uint64_t n_tiles;
  int64_t tile[MAX_RANK];
  AxisOrder order;      // within a tile
  AxisOrder copy_order; // of the tiles
} Stage;

static atomic_uint n_open_stages;

static void drop_copy(void *context) {
  Stage *stage = context;
  if (stage->scratch >= 0) {
    close(stage->scratch);
    n_open_stages--;
  }
  stage->scratch = -1;
  stage->state = STAGE_UNUSED;
  stage->waste = 0;
}

void stage_release(const Tensor *tensor) {
  if (tensor->stage) drop_copy(tensor->stage);
  for (size_t i = 0; tensor->derivation && i < tensor->derivation->n_inputs; i++) {
    // The next row of the query may well take the next slice of a larger input.
    const Tensor *input = tensor->derivation->inputs[i];
    if (input->elements <= tensor->elements) stage_release(input);
  }
}

bool stage_prepare(Tensor *tensor, Error *error) {
  Checkpoint *owner = tensor->owner;
  if (tensor->stage) return true;
  // A BLOB is in memory, and reading it touches no file.
  if (!owner->name || tensor->shape.rank < 2 || tensor->dtype->block != 1) return true;
  if (tensor->elements * tensor->dtype->size < SMALLEST_STAGED_BYTES) return true;
  Stage *stage = NEW(&owner->arena, Stage, 1, error);
  if (!stage) return false;
  *stage = (Stage){.lock = PTHREAD_MUTEX_INITIALIZER, .scratch = -1};
  if (!checkpoint_add_cleanup(owner, drop_copy, stage, error)) return false;
  tensor->stage = stage;
  return true;
}

// Such is a reshape of a transposition: only long ranges of it can be read at a fair cost.
static bool has_hidden_order(const Tensor *tensor) {
  return tensor->is_reordered && tensor->derivation;
}

static Shape chunk_shape(const Tensor *grid) { return piece_shape(grid, grid->pieces); }

// Such is an array that is sharded by columns over many devices: each row lies in every stream.
static bool has_many_streams(const Tensor *tensor) {
  if (!tensor->is_grid || !tensor->is_sequential) return false;
  Box row;
  box_of_shape(tensor->shape, &row);
  row.size[0] = 1;
  return box_count_tiles(&row, chunk_shape(tensor).dims) > MOST_STREAMS;
}

// Each chunk that the box touches may have to be inflated for it. A large box is most likely the
// first of many, so it counts for as many as it would take to start a copy.
static uint64_t waste_of_streams(const Tensor *tensor, const Box *box) {
  Shape chunk = chunk_shape(tensor);
  size_t size = tensor->dtype->size;
  uint64_t touched =
      multiply_capped(box_count_tiles(box, chunk.dims), shape_elements(chunk) * size);
  uint64_t wanted = box_elements(box) * size;
  bool starts_copy = wanted > STAGE_STARTING_BYTES / 2 && touched / COPYING_COST > wanted;
  return starts_copy ? UINT64_MAX : touched - wanted;
}

static uint64_t waste_of(const Tensor *tensor, const Box *box) {
  if (has_many_streams(tensor)) return waste_of_streams(tensor, box);
  int64_t strides[MAX_RANK];
  packed_strides(tensor->shape, tensor->order, strides);
  uint64_t waste = gather_waste(box_shape(box), strides, tensor->dtype->size);
  if (waste == 0 || !has_hidden_order(tensor)) return waste;
  return max_u64(waste, multiply_capped(box_elements(box), REQUEST_BYTES));
}

// The axes along which the box is thinnest become the slowest. Thinness is how many times the box
// fits into the axis, in fixed point, where any length from LONG_ENOUGH on is as good as another.
// Sorting axes by it is the same as sorting them by their strides.
static AxisOrder order_to_suit(const Box *box, Shape shape) {
  enum { LONG_ENOUGH = 1024 };
  int64_t thinness[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++)
    thinness[axis] = min_i64(shape.dims[axis], LONG_ENOUGH) * LONG_ENOUGH /
                     min_i64(box->size[axis], LONG_ENOUGH);
  return order_of_strides(shape.rank, thinness);
}

// Tiles that are chunks, or runs of one, in an order that finishes each chunk before the next.
static void follow_chunks(const Tensor *tensor, Stage *stage) {
  Shape chunk = chunk_shape(tensor);
  TileWish wish = {.run = 1, .elements = TILE_BYTES / tensor->dtype->size};
  choose_tile(chunk, wish, stage->tile);
  int64_t is_whole[MAX_RANK];
  for (int axis = 0; axis < chunk.rank; axis++)
    is_whole[axis] = stage->tile[axis] == chunk.dims[axis];
  stage->copy_order = order_of_strides(chunk.rank, is_whole);
}

static void choose_tiles(const Tensor *tensor, Stage *stage) {
  if (has_many_streams(tensor)) {
    follow_chunks(tensor, stage);
    return;
  }
  size_t size = tensor->dtype->size;
  TileWish wish = {tensor->order, &stage->order, TILE_RUN_BYTES / size, TILE_BYTES / size};
  if (tensor->is_sequential || has_hidden_order(tensor)) wish.run = 1;
  choose_tile(tensor->shape, wish, stage->tile);
  for (int place = 0; place < tensor->shape.rank; place++)
    stage->copy_order.axes[place] = (uint8_t)axis_at(tensor->order, place);
}

// Under the lock.
static void begin_copy(const Tensor *tensor, const Box *box) {
  Stage *stage = tensor->stage;
  Error ignored;
  if (n_open_stages >= MOST_OPEN_STAGES) return;
  stage->scratch = scratch_create(&ignored);
  if (stage->scratch < 0) {
    stage->state = STAGE_ABANDONED;
    return;
  }
  n_open_stages++;
  stage->order = order_to_suit(box, tensor->shape);
  choose_tiles(tensor, stage);
  Box whole;
  box_of_shape(tensor->shape, &whole);
  stage->n_tiles = box_count_tiles(&whole, stage->tile);
  stage->n_begun = stage->n_copied = 0;
  stage->state = STAGE_COPYING;
}

static StageState note_waste(const Tensor *tensor, const Box *box, uint64_t waste) {
  Stage *stage = tensor->stage;
  pthread_mutex_lock(&stage->lock);
  stage->waste = add_capped(stage->waste, waste);
  bool is_enough = stage->waste / TOLERATED_WASTE > tensor->elements * tensor->dtype->size;
  if (stage->state == STAGE_UNUSED && is_enough) begin_copy(tensor, box);
  StageState state = stage->state;
  pthread_mutex_unlock(&stage->lock);
  return state;
}

// Tiles are numbered in the tensor's own order. Each has room for a whole one in the file.
static uint64_t tile_bytes(const Tensor *tensor) {
  return shape_elements((Shape){tensor->shape.rank, tensor->stage->tile}) * tensor->dtype->size;
}

static uint64_t number_of_tile(const Tensor *tensor, const Box *tile) {
  uint64_t number = 0;
  for (int place = 0; place < tile->rank; place++) {
    int axis = axis_at(tensor->order, place);
    number *= divide_up((uint64_t)tensor->shape.dims[axis], (uint64_t)tensor->stage->tile[axis]);
    number += (uint64_t)(tile->start[axis] / tensor->stage->tile[axis]);
  }
  return number;
}

static bool copy_tile(const Tensor *tensor, uint64_t number, BoxReader *read, Error *error) {
  const Stage *stage = tensor->stage;
  Box whole, tile;
  box_of_shape(tensor->shape, &whole);
  box_tile_numbered(&whole, stage->tile, &stage->copy_order, number, &tile);
  size_t bytes = box_elements(&tile) * tensor->dtype->size;
  void *elements = allocate(bytes, error);
  if (!elements) return false;
  Target target;
  target_init_packed(&target, elements, tensor->dtype->size, box_shape(&tile), &stage->order);
  uint64_t offset = number_of_tile(tensor, &tile) * tile_bytes(tensor);
  bool ok = read(tensor, &tile, &target, error) &&
            scratch_write(stage->scratch, offset, elements, bytes, error);
  free(elements);
  return ok;
}

// False if there is nothing for this thread to do just now.
static bool claim_tile(Stage *stage, uint64_t *number, StageState *state) {
  pthread_mutex_lock(&stage->lock);
  *state = stage->state;
  bool is_claimed = stage->state == STAGE_COPYING && stage->n_begun < stage->n_tiles &&
                    stage->n_copiers < MOST_COPIERS;
  if (is_claimed) {
    *number = stage->n_begun++;
    stage->n_copiers++;
  }
  pthread_mutex_unlock(&stage->lock);
  return is_claimed;
}

static void finish_tile(Stage *stage, bool was_copied) {
  pthread_mutex_lock(&stage->lock);
  stage->n_copiers--;
  if (!was_copied)
    stage->state = STAGE_ABANDONED;
  else if (++stage->n_copied == stage->n_tiles)
    stage->state = STAGE_READY;
  pthread_mutex_unlock(&stage->lock);
}

// Every thread that needs the copy helps to make it. A tile may fail for the sake of elements that
// nobody has asked for, so that only abandons the copy.
static bool complete_copy(const Tensor *tensor, BoxReader *read, StageState *state, Error *error) {
  while (*state == STAGE_COPYING) {
    if (!workers_proceed(tensor->owner->workers, error)) return false;
    uint64_t number;
    if (claim_tile(tensor->stage, &number, state)) {
      bool was_copied = copy_tile(tensor, number, read, error);
      finish_tile(tensor->stage, was_copied);
      if (!was_copied && error_is_fatal(error)) return false;
    } else if (*state == STAGE_COPYING) {
      // Not a condition variable: the connection's thread must keep looking for an interrupt.
      nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
  }
  return true;
}

typedef struct {
  const Tensor *tensor;
  uint64_t offset;
} CopiedTile;

static bool read_copied_runs(const void *context, const ElementRun *runs, size_t count,
                             Error *error) {
  const CopiedTile *tile = context;
  size_t size = tile->tensor->dtype->size;
  for (size_t i = 0; i < count; i++)
    if (!scratch_read(tile->tensor->stage->scratch, tile->offset + runs[i].first * size,
                      runs[i].count * size, runs[i].out, error))
      return false;
  return workers_proceed(tile->tensor->owner->workers, error);
}

static bool read_from_tile(const Tensor *tensor, const Box *tile, const Box *box,
                           const Target *target, Error *error) {
  Box part;
  box_intersect(box, tile->start, tile->size, &part);
  Target place;
  target_of_part(target, box, &part, &place);
  box_move_origin(&part, tile->start);
  int64_t strides[MAX_RANK];
  packed_strides(box_shape(tile), &tensor->stage->order, strides);
  CopiedTile copied = {tensor, number_of_tile(tensor, tile) * tile_bytes(tensor)};
  RunSource source = {read_copied_runs, &copied, .strides = strides};
  return gather_box(&source, &part, &place, error);
}

static bool read_from_copy(const Tensor *tensor, const Box *box, const Target *target,
                           Error *error) {
  const int64_t *sizes = tensor->stage->tile;
  Box touched, tile;
  touched.rank = box->rank;
  for (int axis = 0; axis < box->rank; axis++) {
    int64_t last = box->start[axis] + box->size[axis] - 1;
    int64_t end = min_i64(last - last % sizes[axis] + sizes[axis], tensor->shape.dims[axis]);
    touched.start[axis] = box->start[axis] - box->start[axis] % sizes[axis];
    touched.size[axis] = end - touched.start[axis];
  }
  box_first_tile(&touched, sizes, &tile);
  do {
    if (!read_from_tile(tensor, &tile, box, target, error)) return false;
  } while (box_next_tile(&touched, sizes, tensor->order, &tile));
  return true;
}

bool stage_read_box(const Tensor *tensor, const Box *box, const Target *target, BoxReader *read,
                    Error *error) {
  uint64_t waste = tensor->stage ? waste_of(tensor, box) : 0;
  if (waste / COPYING_COST <= box_elements(box) * target->element_size)
    return read(tensor, box, target, error);
  StageState state = note_waste(tensor, box, waste);
  if (!complete_copy(tensor, read, &state, error)) return false;
  if (state == STAGE_READY) return read_from_copy(tensor, box, target, error);
  return read(tensor, box, target, error);
}
