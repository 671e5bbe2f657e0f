// Every copy is cut into matrices. A row of one is some elements that are neighbours in the source,
// and a column some that are neighbours in the target. Either may span several short axes, as those
// of a convolution kernel are, so a matrix lists where each of its rows and columns starts.
#include "kernel/permute.h"

#include "kernel/vector.h"

enum { VECTOR_BYTES = 16, LINE_BYTES = 64, LONGEST_SIDE = 256, COLUMNS_AHEAD = 16 };

typedef struct {
  int64_t size, to, from; // the strides are in bytes
} Axis;

typedef struct {
  int count;
  Axis items[MAX_RANK]; // the target's slowest first
} Axes;

typedef struct {
  size_t element_size;
  int64_t n_rows, n_columns;
  int64_t row_step, column_step; // between rows in the target, and between columns in the source
  int64_t rows[LONGEST_SIDE];    // where each starts in the source
  int64_t columns[LONGEST_SIDE]; // where each starts in the target
} Matrix;

typedef uint8_t Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t Vector16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Vector32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t Vector64 __attribute__((vector_size(VECTOR_BYTES)));

#define SHUFFLE(Type, a, b, ...) \
  ((Vector)__builtin_shufflevector((Type)(a), (Type)(b), __VA_ARGS__))
#define UNROLLED _Pragma("GCC unroll 16")

// Deals out the elements of `a` and `b` in turn.
ALWAYS_INLINE void interleave(size_t size, Vector a, Vector b, Vector out[2]) {
  if (size == 1) {
    out[0] = SHUFFLE(Vector, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    out[1] = SHUFFLE(Vector, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  } else if (size == 2) {
    out[0] = SHUFFLE(Vector16, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    out[1] = SHUFFLE(Vector16, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
  } else if (size == 4) {
    out[0] = SHUFFLE(Vector32, a, b, 0, 4, 1, 5);
    out[1] = SHUFFLE(Vector32, a, b, 2, 6, 3, 7);
  } else {
    out[0] = SHUFFLE(Vector64, a, b, 0, 2);
    out[1] = SHUFFLE(Vector64, a, b, 1, 3);
  }
}

// A square of one vector a row. Interleaving its halves, once for each bit of its side, turns it.
ALWAYS_INLINE void transpose_square(size_t size, const char *from, const int64_t *rows,
                                    Vector *square) {
  const size_t side = VECTOR_BYTES / size;
  UNROLLED for (size_t i = 0; i < side; i++) memcpy(&square[i], from + rows[i], VECTOR_BYTES);
  UNROLLED for (int round = 0; round < __builtin_ctzl(side); round++) {
    Vector dealt[VECTOR_BYTES];
    UNROLLED for (size_t i = 0; i < side / 2; i++)
        interleave(size, square[i], square[side / 2 + i], &dealt[2 * i]);
    UNROLLED for (size_t i = 0; i < side; i++) square[i] = dealt[i];
  }
}

// Several squares, one below another. Each column is then stored at once: columns that are a power
// of two apart would evict each other's half-written cache lines.
ALWAYS_INLINE void transpose_squares(size_t size, size_t n_squares, char *to,
                                     const int64_t *columns, const char *from,
                                     const int64_t *rows) {
  const size_t side = VECTOR_BYTES / size;
  Vector squares[LINE_BYTES / VECTOR_BYTES][VECTOR_BYTES];
  UNROLLED for (size_t i = 0; i < n_squares; i++)
      transpose_square(size, from, rows + i * side, squares[i]);
  UNROLLED for (size_t column = 0; column < side; column++) {
    char *place = to + columns[column];
    UNROLLED for (size_t i = 0; i < n_squares; i++)
        memcpy(place + i * VECTOR_BYTES, &squares[i][column], VECTOR_BYTES);
  }
}

// The processor can't foresee where the next columns are.
ALWAYS_INLINE void prefetch_columns(const Matrix *matrix, const char *to, int64_t first,
                                    int64_t count) {
  for (int64_t column = first; column < first + count && column < matrix->n_columns; column++)
    for (int64_t at = 0; at < matrix->n_rows * matrix->row_step; at += LINE_BYTES)
      __builtin_prefetch(to + matrix->columns[column] + at, 1);
}

// Where a side is not a whole number of squares, the last square overlaps the one before it.
ALWAYS_INLINE void copy_by_vectors(size_t size, const Matrix *matrix, char *to, const char *from) {
  const int64_t side = (int64_t)(VECTOR_BYTES / size), line = (int64_t)(LINE_BYTES / size);
  const int64_t n_rows = matrix->n_rows, n_columns = matrix->n_columns;
  for (int64_t next = 0; next < n_columns; next += side) {
    int64_t column = min_i64(next, n_columns - side);
    const int64_t *columns = matrix->columns + column;
    const char *source = from + column * (int64_t)size;
    prefetch_columns(matrix, to, next + COLUMNS_AHEAD, side);
    int64_t row = 0;
    for (; row + line <= n_rows; row += line)
      transpose_squares(size, LINE_BYTES / VECTOR_BYTES, to + row * (int64_t)size, columns, source,
                        matrix->rows + row);
    for (; row < n_rows; row += side) {
      int64_t top = min_i64(row, n_rows - side);
      transpose_squares(size, 1, to + top * (int64_t)size, columns, source, matrix->rows + top);
    }
  }
}

// The longer side makes the inner loop.
ALWAYS_INLINE void copy_by_elements(size_t size, const Matrix *matrix, char *to, const char *from) {
  const int64_t n_rows = matrix->n_rows, n_columns = matrix->n_columns;
  const int64_t row_step = matrix->row_step, column_step = matrix->column_step;
  if (n_rows >= VECTOR_BYTES || n_rows >= n_columns) {
    for (int64_t column = 0; column < n_columns; column++) {
      char *place = to + matrix->columns[column];
      const char *source = from + column * column_step;
      for (int64_t row = 0; row < n_rows; row++)
        memcpy(place + row * row_step, source + matrix->rows[row], size);
    }
    return;
  }
  for (int64_t row = 0; row < n_rows; row++) {
    char *place = to + row * row_step;
    const char *source = from + matrix->rows[row];
    for (int64_t column = 0; column < n_columns; column++)
      memcpy(place + matrix->columns[column], source + column * column_step, size);
  }
}

ALWAYS_INLINE void copy_sized(size_t size, const Matrix *matrix, char *to, const char *from) {
  bool is_packed = matrix->row_step == (int64_t)size && matrix->column_step == (int64_t)size;
  int64_t shorter_side = min_i64(matrix->n_rows, matrix->n_columns);
  if (is_packed && shorter_side * (int64_t)size >= VECTOR_BYTES)
    copy_by_vectors(size, matrix, to, from);
  else
    copy_by_elements(size, matrix, to, from);
}

static void copy_matrix(const Matrix *matrix, char *to, const char *from) {
  switch (matrix->element_size) {
  case 1: copy_sized(1, matrix, to, from); break;
  case 2: copy_sized(2, matrix, to, from); break;
  case 4: copy_sized(4, matrix, to, from); break;
  case 8: copy_sized(8, matrix, to, from); break;
  case 16: copy_by_elements(16, matrix, to, from); break;
  default: copy_by_elements(matrix->element_size, matrix, to, from);
  }
}

static Axis take_axis(Axes *axes, int index) {
  Axis taken = axes->items[index];
  axes->count--;
  memmove(&axes->items[index], &axes->items[index + 1],
          (size_t)(axes->count - index) * sizeof taken);
  return taken;
}

// One side of the matrices: some whole axes, and a stretch of one more.
typedef struct {
  bool is_of_rows;
  int64_t *starts;
  int64_t step;
  int64_t whole;   // the length that the whole axes give
  Axis cut;        // the axis of which a matrix has only a stretch
  int64_t stretch; // at most
} Side;

// The stride by which the side's elements are neighbours, and the one by which they are listed.
static int64_t near_stride(const Side *side, Axis axis) {
  return side->is_of_rows ? axis.to : axis.from;
}
static int64_t far_stride(const Side *side, Axis axis) {
  return side->is_of_rows ? axis.from : axis.to;
}

static void cut_along(Side *side, Axis axis) {
  side->whole *= side->stretch;
  side->cut = axis;
  side->stretch = min_i64(axis.size, LONGEST_SIDE / side->whole);
  int64_t stride = far_stride(side, axis);
  for (int64_t i = side->whole; i < side->whole * side->stretch; i++)
    side->starts[i] = side->starts[i - side->whole] + stride;
}

static Side start_side(bool is_of_rows, int64_t *starts, Axes *axes) {
  Side side = {is_of_rows, starts, .whole = 1, .cut.size = 1, .stretch = 1};
  starts[0] = 0;
  if (axes->count == 0) return side;
  int fastest = 0;
  for (int i = 1; i < axes->count; i++)
    if (near_stride(&side, axes->items[i]) < near_stride(&side, axes->items[fastest])) fastest = i;
  side.step = near_stride(&side, axes->items[fastest]);
  cut_along(&side, take_axis(axes, fastest));
  return side;
}

// Takes in the axis that carries on where the side ends, if there is one and the side is short.
static bool lengthen_side(Side *side, Axes *axes) {
  int64_t length = side->whole * side->cut.size;
  if (length > LONGEST_SIDE / 4) return false;
  for (int i = 0; i < axes->count; i++) {
    if (near_stride(side, axes->items[i]) != length * side->step) continue;
    cut_along(side, take_axis(axes, i));
    return true;
  }
  return false;
}

typedef struct {
  Axes outer;
  Side rows, columns;
  Matrix matrix;
} Copy;

static void copy_matrices(Copy *copy, char *to, const char *from) {
  const Side *rows = &copy->rows, *columns = &copy->columns;
  for (int64_t row = 0; row < rows->cut.size; row += rows->stretch) {
    copy->matrix.n_rows = rows->whole * min_i64(rows->stretch, rows->cut.size - row);
    for (int64_t column = 0; column < columns->cut.size; column += columns->stretch) {
      copy->matrix.n_columns =
          columns->whole * min_i64(columns->stretch, columns->cut.size - column);
      copy_matrix(&copy->matrix, to + row * rows->cut.to + column * columns->cut.to,
                  from + row * rows->cut.from + column * columns->cut.from);
    }
  }
}

static void copy_from_axis(Copy *copy, int index, char *to, const char *from) {
  if (index == copy->outer.count) {
    copy_matrices(copy, to, from);
    return;
  }
  Axis axis = copy->outer.items[index];
  for (int64_t i = 0; i < axis.size; i++)
    copy_from_axis(copy, index + 1, to + i * axis.to, from + i * axis.from);
}

static void insert_axis(Axes *axes, Axis axis) {
  int place = axes->count++;
  for (; place > 0 && axes->items[place - 1].to < axis.to; place--)
    axes->items[place] = axes->items[place - 1];
  axes->items[place] = axis;
}

// Makes one axis of neighbours that both layouts have as one.
static void merge_axes(Axes *axes) {
  for (int i = axes->count - 1; i > 0; i--) {
    Axis *outer = &axes->items[i - 1], inner = axes->items[i];
    if (outer->to != inner.to * inner.size || outer->from != inner.from * inner.size) continue;
    *outer = (Axis){outer->size * inner.size, inner.to, inner.from};
    take_axis(axes, i);
  }
}

// A run that both layouts have in one piece moves as one element. Returns the size of that.
static size_t take_common_run(Axes *axes, size_t element_size) {
  if (axes->count == 0) return element_size;
  Axis last = axes->items[axes->count - 1];
  if (last.to != (int64_t)element_size || last.from != (int64_t)element_size) return element_size;
  axes->count--;
  return element_size * (size_t)last.size;
}

void copy_strided(Shape shape, size_t element_size, void *to, const int64_t *to_strides,
                  const void *from, const int64_t *from_strides) {
  Copy copy;
  Axes *axes = &copy.outer;
  axes->count = 0;
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] > 1)
      insert_axis(axes, (Axis){shape.dims[i], to_strides[i] * (int64_t)element_size,
                               from_strides[i] * (int64_t)element_size});
  merge_axes(axes);
  copy.matrix.element_size = take_common_run(axes, element_size);

  copy.rows = start_side(true, copy.matrix.rows, axes);
  copy.columns = start_side(false, copy.matrix.columns, axes);
  for (bool has_grown = true; has_grown;) {
    has_grown = lengthen_side(&copy.rows, axes);
    has_grown |= lengthen_side(&copy.columns, axes);
  }
  copy.matrix.row_step = copy.rows.step;
  copy.matrix.column_step = copy.columns.step;
  copy_from_axis(&copy, 0, to, from);
}
