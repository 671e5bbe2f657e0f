// The pieces are sorted, and kept in a binary tree of bounding boxes, so that neither finding
// overlaps nor reading a box has to look at all of them.
#include "read/partition.h"

#include <stdlib.h>

#include "read/slabs.h"
#include "read/strided.h"

typedef struct {
  Piece *piece;
  int rank;
} Leaf;

struct Partition {
  Leaf *leaves; // the pieces that aren't empty
  size_t n_leaves;
  // Lows, then highs, for each range of several leaves. Its split point identifies a range.
  int64_t *bounds;
};

static int compare_starts(const void *first, const void *second) {
  const Leaf *a = first, *b = second;
  for (int i = 0; i < a->rank; i++)
    if (a->piece->region.start[i] != b->piece->region.start[i])
      return a->piece->region.start[i] < b->piece->region.start[i] ? -1 : 1;
  return 0;
}

static void bounds_of(const struct Partition *tree, size_t first, size_t end, int axis,
                      int64_t *low, int64_t *high) {
  const Leaf *leaf = &tree->leaves[first];
  if (end - first == 1) {
    *low = leaf->piece->region.start[axis];
    *high = *low + leaf->piece->region.dims[axis];
    return;
  }
  const int64_t *bounds = tree->bounds + (first + end) / 2 * 2 * (size_t)leaf->rank;
  *low = bounds[axis];
  *high = bounds[leaf->rank + axis];
}

static void build(struct Partition *tree, size_t first, size_t end) {
  if (end - first < 2) return;
  size_t middle = (first + end) / 2;
  int rank = tree->leaves[first].rank;
  build(tree, first, middle);
  build(tree, middle, end);
  int64_t *bounds = tree->bounds + middle * 2 * (size_t)rank, low[2], high[2];
  for (int axis = 0; axis < rank; axis++) {
    bounds_of(tree, first, middle, axis, &low[0], &high[0]);
    bounds_of(tree, middle, end, axis, &low[1], &high[1]);
    bounds[axis] = min_i64(low[0], low[1]);
    bounds[rank + axis] = max_i64(high[0], high[1]);
  }
}

typedef struct Search {
  const Tensor *tensor;
  const int64_t *start, *size;
  bool (*visit)(struct Search *search, Error *error);
  Piece *found;
  const Box *box;
  const Target *target;
} Search;

static bool search_range(Search *search, size_t first, size_t end, Error *error) {
  const struct Partition *tree = search->tensor->partition;
  for (int axis = 0; axis < search->tensor->shape.rank; axis++) {
    int64_t low, high;
    bounds_of(tree, first, end, axis, &low, &high);
    if (high <= search->start[axis] || low >= search->start[axis] + search->size[axis]) return true;
  }
  size_t middle = (first + end) / 2;
  if (end - first > 1)
    return search_range(search, first, middle, error) && search_range(search, middle, end, error);
  search->found = tree->leaves[first].piece;
  return search->visit(search, error);
}

static bool refuse_overlap(Search *search, Error *error) {
  int rank = search->tensor->shape.rank;
  bool is_itself = search->found->region.start == search->start;
  if (is_itself) return true;
  return fail(error, FAULT_COVERAGE, "its slices at %s and %s overlap",
              shape_shown((Shape){rank, search->start}).text,
              shape_shown((Shape){rank, search->found->region.start}).text);
}

static bool index_pieces(Tensor *tensor, Error *error) {
  Arena *arena = &tensor->owner->arena;
  size_t rank = (size_t)tensor->shape.rank;
  struct Partition *tree = NEW(arena, struct Partition, 1, error);
  if (!tree) return false;
  tree->leaves = NEW(arena, Leaf, tensor->n_pieces, error);
  if (!tree->leaves) return false;
  tree->bounds = NEW(arena, int64_t, 2 * rank * tensor->n_pieces, error);
  if (!tree->bounds) return false;
  for (Piece *piece = tensor->pieces; piece < tensor->pieces + tensor->n_pieces; piece++) {
    if (!piece->region.start) piece->region.start = NEW(arena, int64_t, rank, error);
    if (!piece->region.start) return false;
    if (shape_elements(piece_shape(tensor, piece)))
      tree->leaves[tree->n_leaves++] = (Leaf){piece, (int)rank};
  }
  qsort(tree->leaves, tree->n_leaves, sizeof(Leaf), compare_starts);
  build(tree, 0, tree->n_leaves);
  tensor->partition = tree;
  for (size_t i = 0; i < tree->n_leaves; i++) {
    const Piece *piece = tree->leaves[i].piece;
    Search search = {.tensor = tensor,
                     .start = piece->region.start,
                     .size = piece->region.dims,
                     .visit = refuse_overlap};
    if (!workers_proceed(tensor->owner->workers, error) ||
        !search_range(&search, 0, tree->n_leaves, error))
      return false;
  }
  return true;
}

bool partition_prepare(Tensor *tensor, Error *error) {
  bool needs_index = tensor->n_pieces > 1 && !tensor->partition;
  if (needs_index && !index_pieces(tensor, error)) {
    tensor->partition = NULL;
    return false;
  }
  uint64_t covered = 0;
  for (size_t i = 0; i < tensor->n_pieces; i++)
    covered = add_capped(covered, shape_elements(piece_shape(tensor, &tensor->pieces[i])));
  if (covered == tensor->elements) return true;
  return fail(error, FAULT_COVERAGE,
              "its slices leave a gap: they cover %" PRIu64 " of %" PRIu64 " elements", covered,
              tensor->elements);
}

typedef struct {
  const Tensor *tensor;
  Piece *piece;
} TensorPiece;

static bool read_piece_runs(const void *context, const ElementRun *runs, size_t count,
                            Error *error) {
  const TensorPiece *from = context;
  return piece_read_runs(from->tensor, from->piece, runs, count, error);
}

// The box is in the piece's own coordinates.
static bool read_piece_box(const Tensor *tensor, Piece *piece, const Box *box, const Target *target,
                           Error *error) {
  int64_t strides[MAX_RANK];
  shape_strides(piece_shape(tensor, piece), strides);
  // Nothing has checked the stride of an axis of size 1, since it leads nowhere.
  for (int axis = 0; piece->encoding.strides && axis < box->rank; axis++)
    strides[axis] = piece->region.dims[axis] > 1 ? piece->encoding.strides[axis] : 0;
  TensorPiece from = {tensor, piece};
  RunSource source = {read_piece_runs, &from, strides, extent_is_sequential(piece->extent)};
  return gather_box(&source, box, target, error);
}

static bool read_found(Search *search, Error *error) {
  const Region *region = &search->found->region;
  Box part;
  box_intersect(search->box, region->start, region->dims, &part);
  Target place;
  target_of_part(search->target, search->box, &part, &place);
  box_move_origin(&part, region->start);
  return read_piece_box(search->tensor, search->found, &part, &place, error);
}

static bool read_pieces(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  Search search = {tensor, box->start, box->size, read_found, .box = box, .target = target};
  return search_range(&search, 0, tensor->partition->n_leaves, error);
}

bool partition_read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  if (tensor->n_pieces == 1) return read_piece_box(tensor, tensor->pieces, box, target, error);
  return read_joined(tensor, box, target, read_pieces, error);
}
