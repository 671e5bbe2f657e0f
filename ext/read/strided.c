#include "read/strided.h"

#include <stdlib.h>

#include "read/piece.h"

typedef struct {
  int64_t size, to, from;
} Axis;

// Drops axes of size 1, and merges neighbours that are laid out as one. Never gives no axes.
static int simplify(Shape shape, const int64_t *to, const int64_t *from, Axis *axes) {
  int rank = 0;
  for (int i = 0; i < shape.rank; i++) {
    Axis axis = {shape.dims[i], to[i], from[i]}, *last = rank ? &axes[rank - 1] : NULL;
    if (axis.size == 1) continue;
    if (last && last->to == axis.to * axis.size && last->from == axis.from * axis.size)
      *last = (Axis){last->size * axis.size, axis.to, axis.from};
    else
      axes[rank++] = axis;
  }
  if (rank == 0) axes[rank++] = (Axis){1, 1, 1};
  return rank;
}

// In tiles, so that a transposition uses each cache line that it fetches. Strides are in bytes
// here.
static inline __attribute__((always_inline)) void copy_tiles(Axis rows, Axis columns, size_t size,
                                                             char *to, const char *from) {
  enum { TILE = 16 };
  for (int64_t top = 0; top < rows.size; top += TILE)
    for (int64_t left = 0; left < columns.size; left += TILE)
      for (int64_t row = top; row < top + TILE && row < rows.size; row++)
        for (int64_t column = left; column < left + TILE && column < columns.size; column++)
          memcpy(to + row * rows.to + column * columns.to,
                 from + row * rows.from + column * columns.from, size);
}

static void copy_axes(const Axis *axes, int rank, size_t size, char *to, const char *from) {
  Axis last = axes[rank - 1], rows = rank > 1 ? axes[0] : (Axis){1, 0, 0};
  bool is_contiguous = last.to == (int64_t)size && last.from == (int64_t)size;
  if (rank > (is_contiguous ? 1 : 2)) {
    for (int64_t i = 0; i < rows.size; i++)
      copy_axes(axes + 1, rank - 1, size, to + i * rows.to, from + i * rows.from);
  } else if (is_contiguous) {
    memcpy(to, from, (size_t)last.size * size);
  } else if (size == 2) {
    copy_tiles(rows, last, 2, to, from);
  } else if (size == 4) {
    copy_tiles(rows, last, 4, to, from);
  } else {
    copy_tiles(rows, last, size, to, from);
  }
}

static void copy_strided(Shape shape, size_t element_size, void *to, const int64_t *to_strides,
                         const void *from, const int64_t *from_strides) {
  Axis axes[MAX_RANK];
  int rank = simplify(shape, to_strides, from_strides, axes);
  for (int i = 0; i < rank; i++) {
    axes[i].to *= (int64_t)element_size;
    axes[i].from *= (int64_t)element_size;
  }
  // The source's fastest axis goes beside the target's, to be tiled with it.
  for (int i = 0; i < rank - 2; i++) {
    if (axes[i].from >= axes[i + 1].from) continue;
    Axis faster = axes[i];
    axes[i] = axes[i + 1];
    axes[i + 1] = faster;
  }
  copy_axes(axes, rank, element_size, to, from);
}

void copy_permuted(Shape shape, const int64_t *axes, size_t element_size, void *to,
                   const void *from) {
  int64_t dims[MAX_RANK] = {0}, strides[MAX_RANK], to_strides[MAX_RANK], from_strides[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) dims[axes[i]] = shape.dims[i];
  shape_strides((Shape){shape.rank, dims}, strides);
  shape_strides(shape, to_strides);
  for (int i = 0; i < shape.rank; i++) from_strides[i] = strides[axes[i]];
  copy_strided(shape, element_size, to, to_strides, from, from_strides);
}

// Reading over a gap this short is cheaper than another system call.
enum { SHORT_GAP_BYTES = 2 * KIB, WINDOW_BYTES = 256 * KIB };

typedef struct {
  const Tensor *tensor;
  Piece *piece;
  int rank;
  int64_t sizes[MAX_RANK], to[MAX_RANK], from[MAX_RANK];
  int64_t spans[MAX_RANK + 1]; // stored elements that the axes from here on reach over
  int first_tight;             // from this axis on, gaps are short
  int64_t window_elements;
  char *window;
  Error *error;
} Gather;

static bool gather_through_window(Gather *gather, int axis, int64_t first, char *out) {
  size_t size = gather->tensor->dtype->size;
  int64_t total = gather->sizes[axis], stride = gather->from[axis], inner = gather->spans[axis + 1];
  int64_t group = stride ? (gather->window_elements - inner) / stride + 1 : total;
  if (!gather->window &&
      !(gather->window = allocate((size_t)gather->window_elements * size, gather->error)))
    return false;
  bool ok = true;
  for (int64_t i = 0; ok && i < total; i += group) {
    int64_t count = gather->sizes[axis] = group < total - i ? group : total - i;
    ok = piece_read(gather->tensor, gather->piece, (uint64_t)(first + i * stride),
                    (uint64_t)((count - 1) * stride + inner), gather->window, gather->error);
    if (ok)
      copy_strided((Shape){gather->rank - axis, gather->sizes + axis}, size,
                   out + (size_t)(i * gather->to[axis]) * size, gather->to + axis, gather->window,
                   gather->from + axis);
  }
  gather->sizes[axis] = total;
  return ok;
}

static bool gather_axis(Gather *gather, int axis, int64_t first, char *out) {
  if (axis == gather->rank || (axis == gather->rank - 1 && gather->from[axis] == 1))
    return piece_read(gather->tensor, gather->piece, (uint64_t)first, (uint64_t)gather->spans[axis],
                      out, gather->error);
  if (axis >= gather->first_tight && gather->spans[axis + 1] <= gather->window_elements)
    return gather_through_window(gather, axis, first, out);
  size_t step = (size_t)gather->to[axis] * gather->tensor->dtype->size;
  for (int64_t i = 0; i < gather->sizes[axis]; i++, out += step)
    if (!gather_axis(gather, axis + 1, first + i * gather->from[axis], out)) return false;
  return true;
}

// Reads into a row-major `out`, given strides that don't increase from axis to axis.
static bool gather(const Tensor *tensor, Piece *piece, Shape shape, const int64_t *strides,
                   int64_t first, void *out, Error *error) {
  Gather state = {.tensor = tensor, .piece = piece, .error = error};
  Axis axes[MAX_RANK];
  shape_strides(shape, state.to);
  int rank = state.rank = state.first_tight = simplify(shape, state.to, strides, axes);
  int64_t size = tensor->dtype->size;
  state.spans[rank] = 1;
  for (int i = rank - 1; i >= 0; i--) {
    state.sizes[i] = axes[i].size;
    state.to[i] = axes[i].to;
    state.from[i] = axes[i].from;
    state.spans[i] = state.spans[i + 1] + (axes[i].size - 1) * axes[i].from;
    if (state.first_tight == i + 1 && (axes[i].from - state.spans[i + 1]) * size <= SHORT_GAP_BYTES)
      state.first_tight = i;
  }
  state.window_elements = (int64_t)min_u64((uint64_t)state.spans[0], WINDOW_BYTES / (uint64_t)size);
  bool ok = gather_axis(&state, 0, first, out);
  free(state.window);
  return ok;
}

bool piece_read_box(const Tensor *tensor, Piece *piece, const Box *box, void *out, Error *error) {
  int64_t strides[MAX_RANK], sizes[MAX_RANK], sorted[MAX_RANK], places[MAX_RANK], first = 0;
  int rank = box->rank;
  shape_strides(piece_shape(tensor, piece), strides);
  for (int i = 0; i < rank; i++) {
    if (piece->encoding.strides)
      strides[i] = piece->region.dims[i] > 1 ? piece->encoding.strides[i] : 0;
    first += box->start[i] * strides[i];
  }
  bool is_in_order = true;
  for (int i = 0; i < rank; i++) {
    places[i] = 0;
    for (int j = 0; j < rank; j++) {
      bool precedes = strides[j] > strides[i] || (strides[j] == strides[i] && j < i);
      places[i] += precedes;
      if (precedes && j > i && box->size[i] > 1 && box->size[j] > 1) is_in_order = false;
    }
    sizes[places[i]] = box->size[i];
    sorted[places[i]] = strides[i];
  }
  if (is_in_order) return gather(tensor, piece, (Shape){rank, sizes}, sorted, first, out, error);
  void *stored = allocate(box_elements(box) * tensor->dtype->size, error);
  bool ok = stored && gather(tensor, piece, (Shape){rank, sizes}, sorted, first, stored, error);
  if (ok) copy_permuted(box_shape(box), places, tensor->dtype->size, out, stored);
  free(stored);
  return ok;
}

bool read_part(const Box *box, const int64_t *start, const int64_t *dims, size_t element_size,
               void *out, BoxReader *read, void *context, Error *error) {
  Box in_part, in_box;
  in_part.rank = in_box.rank = box->rank;
  for (int i = 0; i < box->rank; i++) {
    int64_t low = start[i] > box->start[i] ? start[i] : box->start[i];
    int64_t part_end = start[i] + dims[i], box_end = box->start[i] + box->size[i];
    in_part.size[i] = in_box.size[i] = (part_end < box_end ? part_end : box_end) - low;
    if (in_part.size[i] <= 0) return true;
    in_part.start[i] = low - start[i];
    in_box.start[i] = low - box->start[i];
  }
  uint64_t first;
  bool is_range = box_is_range(&in_box, box_shape(box), &first);
  char *place = (char *)out + first * element_size;
  if (is_range) return read(context, &in_part, place, error);
  void *part = allocate(box_elements(&in_part) * element_size, error);
  bool ok = part && read(context, &in_part, part, error);
  int64_t to_strides[MAX_RANK], from_strides[MAX_RANK];
  shape_strides(box_shape(box), to_strides);
  shape_strides(box_shape(&in_part), from_strides);
  if (ok) copy_strided(box_shape(&in_part), element_size, place, to_strides, part, from_strides);
  free(part);
  return ok;
}
