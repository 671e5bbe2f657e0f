// tensor_norm(matrix, axis): the Euclidean norms along an axis, which is kept with the size 1.
//
// They are kept in panels, since a broadcast asks for them again with every chunk.
#include <math.h>
#include <stdlib.h>

#include "kernel/decode.h"
#include "kernel/vector.h"
#include "ops/matrix.h"

enum { TILE_ELEMENTS = 32 * KIB };

static int summed_axis(const Tensor *tensor) { return *(const int *)tensor->derivation->state; }

// A panel of rows' norms is as many rows as a tile holds.
static int64_t panel_length(const Tensor *tensor) {
  if (summed_axis(tensor) == 0) return TILE_ELEMENTS;
  return max_i64(TILE_ELEMENTS / max_i64(input_of(tensor)->shape.dims[1], 1), 1);
}

static double sum_of_squares(const double *values, size_t count) {
  double lanes[LANES] = {0};
  size_t at = 0;
  for (; at + LANES <= count; at += LANES)
    EACH_LANE lanes[lane] += values[at + lane] * values[at + lane];
  for (; at < count; at++) lanes[at % LANES] += values[at] * values[at];
  return sum_of_lanes(lanes);
}

// `sums` starts with that of the tile's first row, or first column.
static void add_squares(int axis, const Box *tile, const double *values, double *sums) {
  size_t width = (size_t)tile->size[1];
  for (int64_t row = 0; row < tile->size[0]; row++, values += width) {
    if (axis == 1)
      sums[row] += sum_of_squares(values, width);
    else
      for (size_t i = 0; i < width; i++) sums[i] += values[i] * values[i];
  }
}

static bool sum_tiles(const Panel *panel, double *values, double *sums, Error *error) {
  const Tensor *input = input_of(panel->tensor);
  int axis = summed_axis(panel->tensor);
  Box whole = panel->box;
  whole.size[axis] = input->shape.dims[axis];
  if (whole.size[axis] == 0) return true;
  int64_t width = min_i64(whole.size[1], TILE_ELEMENTS);
  int64_t sizes[] = {min_i64(whole.size[0], TILE_ELEMENTS / width), width};
  Box tile;
  box_first_tile(&whole, sizes, &tile);
  do {
    Target packed;
    target_init_packed(&packed, values, sizeof *values, box_shape(&tile), NULL);
    if (!workers_proceed(panel->tensor->owner->workers, error)) return false;
    if (!tensor_read_into(input, &tile, &packed, error)) return false;
    add_squares(axis, &tile, values, sums);
  } while (box_next_tile(&whole, sizes, NULL, &tile));
  return true;
}

static bool fill_panel(const Panel *panel, void *out, Error *error) {
  double *values = allocate(TILE_ELEMENTS * sizeof *values, error);
  if (!values) return false;
  double *norms = memset(out, 0, panel->bytes);
  bool ok = sum_tiles(panel, values, norms, error);
  free(values);
  for (size_t i = 0; i < box_elements(&panel->box); i++) norms[i] = WITH_PLAIN_NAN(sqrt(norms[i]));
  return ok;
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  int kept = 1 - summed_axis(tensor);
  int64_t length = panel_length(tensor);
  int64_t first = box->start[kept], end = first + box->size[kept];
  for (int64_t start = first - first % length; start < end; start += length) {
    Panel panel = {tensor, {.rank = 2, .size = {1, 1}}, .fill = fill_panel};
    panel.box.start[kept] = start;
    panel.box.size[kept] = min_i64(length, tensor->shape.dims[kept] - start);
    panel.bytes = box_elements(&panel.box) * sizeof(double);
    CacheEntry *entry = panel_hold(&panel, error);
    if (!entry) return false;
    const double *norms = entry->value;
    for (int64_t at = max_i64(start, first); at < min_i64(start + length, end); at++)
      ((double *)target->data)[(at - first) * target->strides[kept]] = norms[at - start];
    panel_let_go(&panel, entry);
  }
  return true;
}

static void estimate(const Tensor *tensor, Cost *cost) {
  (void)tensor;
  cost->chunk = 0;
  cost->buffer_bytes = TILE_ELEMENTS * sizeof(double);
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  Tensor *matrix = matrix_of(holder, operands[0].tensor, &norm_operation, error);
  int *axis = matrix ? NEW(&holder->arena, int, 1, error) : NULL;
  if (!axis || !resolve_axis(matrix, operands[1].axis, axis, error)) return NULL;
  Tensor *doubles = cast_to(holder, matrix, DTYPE(FLOAT64), error);
  if (!doubles || !panels_prepare(holder, error)) return NULL;
  int64_t dims[] = {matrix->shape.dims[0], matrix->shape.dims[1]};
  dims[*axis] = 1;
  Derivation derivation = {&norm_operation, .n_inputs = 1, .state = axis};
  derivation.inputs = arena_copy(&holder->arena, &doubles, sizeof(Tensor *), error);
  if (!derivation.inputs) return NULL;
  Tensor *norms = add_derived(holder, matrix, DTYPE(FLOAT64), (Shape){2, dims}, derivation, error);
  if (!norms || !dtype_fits_float(matrix->dtype)) return norms;
  return cast_to(holder, norms, DTYPE(FLOAT32), error);
}

const Operation norm_operation = {
    .name = "norm",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_AXIS}},
    .build = build,
    .read_box = read_box,
    .cost = estimate,
};
