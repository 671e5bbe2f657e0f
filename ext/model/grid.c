#include "model/grid.h"

#include <stdlib.h>

#include "base/bounds.h"

static Shape grid_shape(const Grid *grid) {
  return (Shape){grid->tensor->shape.rank, grid->counts};
}

static const int64_t *keep_axes(const Grid *grid, const int64_t *numbers, Error *error) {
  const Tensor *tensor = grid->tensor;
  size_t size = (size_t)tensor->shape.rank * sizeof *numbers;
  return arena_copy(&tensor->owner->arena, numbers, size, error);
}

bool grid_init(Grid *grid, Tensor *tensor, const int64_t *chunk_dims, Encoding encoding,
               Error *error) {
  *grid = (Grid){.tensor = tensor, .encoding = encoding};
  Shape chunk = {tensor->shape.rank, chunk_dims};
  uint64_t elements;
  if (!shape_count(chunk, &elements, error)) return fail_within(error, "its chunks");
  if (elements == 0)
    return malformed(error, "its chunks have the empty shape %s", shape_shown(chunk).text);
  grid->chunk_bytes = multiply_capped(elements, tensor->dtype->size);
  for (int axis = 0; axis < chunk.rank; axis++)
    grid->counts[axis] =
        (int64_t)divide_up((uint64_t)tensor->shape.dims[axis], (uint64_t)chunk_dims[axis]);
  grid->n_chunks = tensor->elements ? shape_elements(grid_shape(grid)) : 0;

  int64_t strides[MAX_RANK];
  shape_strides(chunk, strides);
  grid->chunk_dims = keep_axes(grid, chunk_dims, error);
  if (!grid->chunk_dims) return false;
  grid->chunk_strides = keep_axes(grid, strides, error);
  return grid->chunk_strides;
}

// The piece covers a box of chunks, as far as the tensor goes. It lasts until the next is added.
static Piece *add_piece(Grid *grid, const Box *chunks, Extent *extent, Error *error) {
  Checkpoint *owner = grid->tensor->owner;
  Shape shape = grid->tensor->shape;
  if (++owner->n_grid_pieces > MAX_CHUNKS) {
    error_set(error, FAULT_LIMIT, "its checkpoint has more chunks than the limit of %d",
              MAX_CHUNKS);
    return NULL;
  }
  Box box = {.rank = shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) {
    box.start[axis] = chunks->start[axis] * grid->chunk_dims[axis];
    box.size[axis] =
        min_i64(chunks->size[axis] * grid->chunk_dims[axis], shape.dims[axis] - box.start[axis]);
  }
  Piece piece = {.encoding = grid->encoding, .extent = extent, .size = extent->size};
  piece.region.start = keep_axes(grid, box.start, error);
  if (!piece.region.start) return NULL;
  bool is_one_chunk = shape_equal(box_shape(&box), (Shape){shape.rank, grid->chunk_dims});
  piece.region.dims = is_one_chunk ? grid->chunk_dims : keep_axes(grid, box.size, error);
  if (!piece.region.dims) return NULL;
  for (int axis = 0; axis < shape.rank; axis++)
    piece.region.whole_axes |= (uint64_t)(box.size[axis] == shape.dims[axis]) << axis;
  if (!APPEND(&owner->arena, grid->pieces, piece, error)) return NULL;
  return &grid->pieces.items[grid->pieces.count - 1];
}

bool grid_add_chunk(Grid *grid, const int64_t *start, Extent *extent, Error *error) {
  Shape shape = grid->tensor->shape;
  Box chunk = {.rank = shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) {
    if (start[axis] < 0 || start[axis] % grid->chunk_dims[axis])
      return malformed(error, "its chunk at %s is off the grid",
                       shape_shown((Shape){shape.rank, start}).text);
    if (start[axis] >= shape.dims[axis]) return true;
    chunk.start[axis] = start[axis] / grid->chunk_dims[axis];
    chunk.size[axis] = 1;
  }
  if (extent->size != grid->chunk_bytes)
    return malformed(error, "its chunk at %s holds %" PRIu64 " bytes, but needs %" PRIu64,
                     shape_shown((Shape){shape.rank, start}).text, extent->size, grid->chunk_bytes);
  Piece *piece = add_piece(grid, &chunk, extent, error);
  if (!piece) return false;
  if (piece->region.dims != grid->chunk_dims) piece->encoding.strides = grid->chunk_strides;
  return true;
}

typedef struct {
  uint64_t number; // in the grid, row-major
  Piece piece;
} NumberedPiece;

static uint64_t chunk_number(const Grid *grid, const Piece *piece) {
  uint64_t number = 0;
  for (int axis = 0; axis < grid->tensor->shape.rank; axis++) {
    int64_t index = piece->region.start[axis] / grid->chunk_dims[axis];
    number = number * (uint64_t)grid->counts[axis] + (uint64_t)index;
  }
  return number;
}

static int compare_numbers(const void *first, const void *second) {
  const NumberedPiece *a = first, *b = second;
  return (a->number > b->number) - (a->number < b->number);
}

// For the absent chunks from `first` up to `end`. With no `fill`, they are damage.
static bool fill_gap(Grid *grid, uint64_t first, uint64_t end, Extent *fill, Error *error) {
  while (first < end) {
    Box chunks;
    box_of_range(grid_shape(grid), first, end - first, &chunks);
    if (!fill) {
      for (int axis = 0; axis < chunks.rank; axis++) chunks.start[axis] *= grid->chunk_dims[axis];
      return fail(error, FAULT_COVERAGE, "its chunk at %s is missing",
                  shape_shown((Shape){chunks.rank, chunks.start}).text);
    }
    Piece *piece = add_piece(grid, &chunks, fill, error);
    if (!piece) return false;
    piece->encoding.fills = true;
    first += box_elements(&chunks);
  }
  return true;
}

static bool add_in_order(Grid *grid, const NumberedPiece *chunks, size_t count, Extent *fill,
                         Error *error) {
  uint64_t next = 0;
  for (size_t i = 0; i < count; i++) {
    const Piece *piece = &chunks[i].piece;
    if (chunks[i].number < next)
      return fail(error, FAULT_COVERAGE, "it has two chunks at %s",
                  shape_shown((Shape){grid->tensor->shape.rank, piece->region.start}).text);
    if (!fill_gap(grid, next, chunks[i].number, fill, error)) return false;
    if (!APPEND(&grid->tensor->owner->arena, grid->pieces, *piece, error)) return false;
    next = chunks[i].number + 1;
  }
  return fill_gap(grid, next, grid->n_chunks, fill, error);
}

static bool finish(Grid *grid, Extent *fill, Error *error) {
  size_t count = grid->pieces.count;
  NumberedPiece *chunks = allocate((count + 1) * sizeof *chunks, error);
  if (!chunks) return false;
  for (size_t i = 0; i < count; i++)
    chunks[i] = (NumberedPiece){chunk_number(grid, &grid->pieces.items[i]), grid->pieces.items[i]};
  qsort(chunks, count, sizeof *chunks, compare_numbers);
  grid->pieces.count = 0;
  bool ok = add_in_order(grid, chunks, count, fill, error);
  free(chunks);
  if (!ok) return false;

  Tensor *tensor = grid->tensor;
  if (grid->pieces.count) tensor->pieces = grid->pieces.items;
  tensor->n_pieces = (uint32_t)grid->pieces.count;
  tensor->is_grid = true;
  return true;
}

bool grid_finish(Grid *grid, Error *error) { return finish(grid, NULL, error); }

bool grid_finish_filled(Grid *grid, const void *value, const File *origin, Error *error) {
  Checkpoint *owner = grid->tensor->owner;
  Text bytes = {0};
  if (value && !arena_text(&owner->arena, (Text){value, grid->tensor->dtype->size}, &bytes, error))
    return false;
  // Nothing of it is ever cached, so it need not be among the files that the checkpoint closes.
  File *file = NEW(&owner->arena, File, 1, error);
  if (!file) return false;
  file_init_memory(file, origin->storage, origin->path, bytes);
  Extent *fill = checkpoint_add_extent(owner, whole_file(file), error);
  return fill && finish(grid, fill, error);
}
