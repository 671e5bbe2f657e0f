// tensor_matmul(a, b)
//
// b is cut into panels by its shape alone. A tile of the result is some rows under one column of
// panels: it is their products with a, summed in double. So no box or thread changes a bit of it.
#include "kernel/matmul.h"

#include <stdlib.h>

#include "base/pages.h"
#include "kernel/decode.h"
#include "kernel/vector.h"
#include "ops/matrix.h"
#include "read/slabs.h"

enum {
  PANEL_ELEMENTS = 64 * KIB, // and the most of a, and of sums, that a tile holds
  USUAL_DEPTH = 256,
  NARROW_DEPTH = 1024, // where b has few columns, so that the reads of a are longer
  ROWS_AT_ONCE = 128,  // of the result, where b is too large to stay in the cache
};

typedef struct {
  int64_t depth, width; // of a panel
  int64_t height;       // of a tile
} Tiling;

static const Tensor *left_of(const Tensor *tensor) { return tensor->derivation->inputs[0]; }
static const Tensor *right_of(const Tensor *tensor) { return tensor->derivation->inputs[1]; }

static Tiling tiling_of(const Tensor *tensor) {
  const int64_t *dims = right_of(tensor)->shape.dims;
  bool is_narrow = dims[1] <= PANEL_ELEMENTS / NARROW_DEPTH;
  int64_t depth = is_narrow ? NARROW_DEPTH : USUAL_DEPTH;
  if (dims[0] > 0) depth = min_i64(depth, dims[0]);
  int64_t width = PANEL_ELEMENTS / depth / LANES * LANES;
  return (Tiling){depth, width, PANEL_ELEMENTS / depth};
}

// An odd number of cache lines, so that a panel's rows don't compete for one set of the cache.
static size_t stride_of(const Panel *panel) {
  size_t line = CACHE_LINE / panel->tensor->dtype->size;
  size_t width = (size_t)panel->box.size[1];
  return width < line ? width : (divide_up(width, line) | 1) * line;
}

static bool fill_panel(const Panel *panel, void *out, Error *error) {
  Target target = {out, panel->tensor->dtype->size, {(int64_t)stride_of(panel), 1}};
  return tensor_read_into(right_of(panel->tensor), &panel->box, &target, error);
}

// The one that starts at that row of b, and holds that column.
static Panel panel_at(const Tensor *tensor, int64_t row, int64_t column) {
  Tiling tiling = tiling_of(tensor);
  const int64_t *dims = right_of(tensor)->shape.dims;
  int64_t first = column - column % tiling.width;
  Box box = {2,
             {row, first},
             {min_i64(tiling.depth, dims[0] - row), min_i64(tiling.width, dims[1] - first)}};
  Panel panel = {tensor, box, .fill = fill_panel};
  panel.bytes = (size_t)box.size[0] * stride_of(&panel) * tensor->dtype->size;
  return panel;
}

static bool multiply_by_panel(Panel *panel, const Box *tile, const void *rows, const Target *target,
                              Error *error) {
  CacheEntry *entry = panel_hold(panel, error);
  if (!entry) return false;
  size_t skipped = (size_t)(tile->start[1] - panel->box.start[1]) * target->element_size;
  Product product = {.rows = (size_t)tile->size[0],
                     .depth = (size_t)panel->box.size[0],
                     .columns = (size_t)tile->size[1],
                     .a = rows,
                     .b = (const char *)entry->value + skipped,
                     .out = target->data,
                     .b_stride = stride_of(panel),
                     .out_stride = (size_t)target->strides[0]};
  if (target->element_size == sizeof(float))
    multiply_floats(&product);
  else
    multiply_doubles(&product);
  panel_let_go(panel, entry);
  return true;
}

// Sets the tile to what one panel's worth of the inner axis, from `first`, adds to it.
static bool compute_terms(const Tensor *tensor, const Box *tile, int64_t first,
                          const Target *target, Error *error) {
  if (!workers_proceed(tensor->owner->workers, error)) return false;
  Panel panel = panel_at(tensor, first, tile->start[1]);
  Box part = {2, {tile->start[0], first}, {tile->size[0], panel.box.size[0]}};
  void *rows = allocate(box_elements(&part) * target->element_size, error);
  if (!rows) return false;
  Target packed;
  target_init_packed(&packed, rows, target->element_size, box_shape(&part), NULL);
  bool ok = tensor_read_into(left_of(tensor), &part, &packed, error) &&
            multiply_by_panel(&panel, tile, rows, target, error);
  free(rows);
  return ok;
}

static char *row_of(const Target *target, int64_t row) {
  return target->data + row * target->strides[0] * (int64_t)target->element_size;
}

static void add_to_sums(const Box *tile, const Target *target, double *sums) {
  bool is_float = target->element_size == sizeof(float);
  for (int64_t row = 0; row < tile->size[0]; row++, sums += tile->size[1]) {
    const void *terms = row_of(target, row);
    for (int64_t i = 0; i < tile->size[1]; i++)
      sums[i] += is_float ? ((const float *)terms)[i] : ((const double *)terms)[i];
  }
}

static void store_sums(const Box *tile, const Target *target, const double *sums) {
  for (int64_t row = 0; row < tile->size[0]; row++, sums += tile->size[1]) {
    void *out = row_of(target, row);
    for (int64_t i = 0; i < tile->size[1]; i++) {
      if (target->element_size == sizeof(float))
        ((float *)out)[i] = (float)WITH_PLAIN_NAN(sums[i]);
      else
        ((double *)out)[i] = WITH_PLAIN_NAN(sums[i]);
    }
  }
}

static bool compute_tile(const Tensor *tensor, const Box *tile, const Target *target,
                         Error *error) {
  int64_t inner = right_of(tensor)->shape.dims[0];
  int64_t depth = tiling_of(tensor).depth;
  if (inner == depth) return compute_terms(tensor, tile, 0, target, error);
  double *sums = calloc(box_elements(tile), sizeof *sums);
  if (!sums) return fail_memory(error);
  bool ok = true;
  for (int64_t first = 0; ok && first < inner; first += depth) {
    ok = compute_terms(tensor, tile, first, target, error);
    if (ok) add_to_sums(tile, target, sums);
  }
  if (ok) store_sums(tile, target, sums);
  free(sums);
  return ok;
}

static bool compute_slab(const Tensor *tensor, const Box *slab, const Target *target,
                         Error *error) {
  Tiling tiling = tiling_of(tensor);
  int64_t end_row = slab->start[0] + slab->size[0];
  int64_t end_column = slab->start[1] + slab->size[1];
  for (int64_t column = slab->start[1]; column < end_column;) {
    int64_t width = min_i64(tiling.width - column % tiling.width, end_column - column);
    for (int64_t row = slab->start[0]; row < end_row; row += tiling.height) {
      Box tile = {2, {row, column}, {min_i64(tiling.height, end_row - row), width}};
      Target place;
      target_of_part(target, slab, &tile, &place);
      if (!compute_tile(tensor, &tile, &place, error)) return false;
    }
    column += width;
  }
  return true;
}

static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  if (target->strides[1] == 1) return compute_slab(tensor, box, target, error);
  return read_by_slabs(tensor, box, target, SLAB_BYTES / target->element_size, compute_slab, error);
}

// Each chunk goes through all of b. Unless that stays in the processor's cache, it needs many rows.
static void estimate(const Tensor *tensor, Cost *cost) {
  size_t size = tensor->dtype->size;
  bool is_large = right_of(tensor)->elements > 2 * SLAB_BYTES / size;
  uint64_t rows = multiply_capped(ROWS_AT_ONCE, (uint64_t)tensor->shape.dims[1]);
  cost->chunk = is_large ? min_u64(rows, LONG_RANGE_BYTES / size) : 0;
  cost->buffer_bytes = 2 * SLAB_BYTES;
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  Tensor **inputs = NEW(&holder->arena, Tensor *, 2, error);
  if (!inputs || !panels_prepare(holder, error)) return NULL;
  const Dtype *dtype = DTYPE(FLOAT32);
  for (size_t i = 0; i < 2; i++) {
    inputs[i] = matrix_of(holder, operands[i].tensor, &matmul_operation, error);
    if (!inputs[i]) return NULL;
    if (!dtype_fits_float(inputs[i]->dtype)) dtype = DTYPE(FLOAT64);
  }
  Shape a = inputs[0]->shape, b = inputs[1]->shape;
  if (a.dims[1] != b.dims[0]) {
    misuse(error, "the shapes of tensor_matmul don't fit: '%s' is %s, and '%s' is %s",
           shown(inputs[0]->name).text, shape_shown(a).text, shown(inputs[1]->name).text,
           shape_shown(b).text);
    return NULL;
  }
  for (size_t i = 0; i < 2; i++) {
    inputs[i] = cast_to(holder, inputs[i], dtype, error);
    if (!inputs[i]) return NULL;
  }
  Shape shape = {2, (const int64_t[]){a.dims[0], b.dims[1]}};
  Derivation derivation = {&matmul_operation, inputs, .n_inputs = 2};
  return add_derived(holder, inputs[0], dtype, shape, derivation, error);
}

const Operation matmul_operation = {
    .name = "matmul",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_REF}},
    .build = build,
    .read_box = read_box,
    .cost = estimate,
};
