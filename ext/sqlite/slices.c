// slices(source): a row for each stored piece.
#include "read/content.h"
#include "read/piece.h"
#include "sqlite/columns.h"

typedef struct {
  Tensor *tensor;
  uint32_t index;
} Slice;
typedef LIST(Slice) Slices;

typedef struct {
  const Slices *slices;
} State;

static Slice row_slice(const Scan *scan) {
  return ((const State *)scan->state)->slices->items[scan->row];
}

// A tensor that is computed, or whose pieces could not be described, is one row.
static Slices *list_slices(TensorList tensors, Arena *arena, Error *error) {
  Slices *slices = NEW(arena, Slices, 1, error);
  if (!slices) return NULL;
  for (size_t i = 0; i < tensors.count; i++) {
    Slice slice = {tensors.items[i], 0};
    for (; slice.index < max_u64(slice.tensor->n_pieces, 1); slice.index++)
      if (!APPEND(arena, *slices, slice, error)) return NULL;
  }
  return slices;
}

static bool enter(Scan *scan, Error *error) {
  Memos *memos = scan_memos(scan);
  Slices *slices = memo_find(memos, &slices_table);
  if (!slices) {
    slices = list_slices(scan->contents.tensors, memos->arena, error);
    if (!slices || !memo_keep(memos, &slices_table, slices, error)) return false;
  }
  ((State *)scan->state)->slices = slices;
  scan->n_rows = slices->count;
  return true;
}

// NULL if the tensor has none.
static Piece *piece_of(Slice slice) {
  return slice.tensor->n_pieces ? &slice.tensor->pieces[slice.index] : NULL;
}

// Preparing a tensor with no pieces reports why it has none, if that is a flaw.
static bool row_region(const Scan *scan, Region *region, Error *error) {
  static const int64_t origin[MAX_RANK];
  Slice slice = row_slice(scan);
  const Piece *piece = piece_of(slice);
  if (!piece && !tensor_prepare(slice.tensor, error)) return false;
  *region = piece ? piece->region : (Region){NULL, slice.tensor->shape.dims, UINT64_MAX};
  if (!region->start) region->start = origin;
  return true;
}

// NULL for a computed tensor. V1 and TensorProtos must be looked into to learn where values are.
static bool row_piece(const Scan *scan, Piece **piece, Error *error) {
  Slice slice = row_slice(scan);
  *piece = piece_of(slice);
  if (!*piece) return tensor_prepare(slice.tensor, error);
  if ((*piece)->has_rough_offset) return true; // only its offset is yet to be found
  if (!(*piece)->locate || (*piece)->has_crc) return true;
  return piece_prepare(slice.tensor, *piece, error) || blame_tensor(slice.tensor, error);
}

// The piece as a tensor of its own, which can be read even if its siblings overlap or are missing.
static Tensor *row_as_tensor(const Scan *scan, Tensor *alone, Error *error) {
  Tensor *whole = row_slice(scan).tensor;
  Piece *piece = piece_of(row_slice(scan));
  if (!piece || !tensor_has_values(whole)) return whole;
  if (whole->n_pieces == 1 && shape_equal(piece_shape(whole, piece), whole->shape)) return whole;
  if (!piece_prepare(whole, piece, error)) {
    blame_tensor(whole, error);
    return NULL;
  }
  *alone = piece_as_tensor(whole, piece);
  return alone;
}

static bool key_name(Scan *scan, Text *name, Error *error) {
  (void)error;
  *name = row_slice(scan).tensor->name;
  return true;
}

static bool read_slice(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_count(out, row_slice(scan).index);
}

static int row_rank(const Scan *scan) { return row_slice(scan).tensor->shape.rank; }

static bool read_start(Scan *scan, sqlite3_context *out, Error *error) {
  Region region;
  if (!row_region(scan, &region, error)) return false;
  return result_shape(out, (Shape){row_rank(scan), region.start}, error);
}

static bool read_shape(Scan *scan, sqlite3_context *out, Error *error) {
  Region region;
  if (!row_region(scan, &region, error)) return false;
  return result_shape(out, (Shape){row_rank(scan), region.dims}, error);
}

static bool read_spec(Scan *scan, sqlite3_context *out, Error *error) {
  Region region;
  if (!row_region(scan, &region, error)) return false;
  Buffer spec = {0};
  for (int axis = 0; axis < row_rank(scan); axis++) {
    if (axis) buffer_add_byte(&spec, ':');
    if (region.whole_axes >> axis & 1)
      buffer_add_byte(&spec, '-');
    else
      buffer_printf(&spec, "%" PRId64 ",%" PRId64, region.start[axis], region.dims[axis]);
  }
  return result_buffer(out, &spec, error);
}

static bool read_shard(Scan *scan, sqlite3_context *out, Error *error) {
  Piece *piece;
  if (!row_piece(scan, &piece, error)) return false;
  if (!piece) return true;
  return result_string(out, piece->extent->file->path);
}

static bool read_offset(Scan *scan, sqlite3_context *out, Error *error) {
  Piece *piece;
  if (!row_piece(scan, &piece, error)) return false;
  if (!piece) return true;
  Tensor *tensor = row_slice(scan).tensor;
  bool is_rough = piece->has_rough_offset && piece->locate;
  if (is_rough && !piece->locate(tensor, piece, error)) return blame_tensor(tensor, error);
  const Extent *extent = piece->extent;
  // A text graph's values are read from its binary form, in memory.
  bool is_converted = extent->file->memory && extent->file->path;
  if (extent->compression || is_converted) return true;
  return result_count(out, min_u64(add_capped(extent->offset, piece->offset), INT64_MAX));
}

static bool read_bytes(Scan *scan, sqlite3_context *out, Error *error) {
  const Tensor *whole = row_slice(scan).tensor;
  const Piece *piece = piece_of(row_slice(scan));
  if (piece && !tensor_has_values(whole)) return result_count(out, piece->size);
  if (piece && whole->dtype->kind != KIND_STRING)
    return result_count(out, dtype_bytes(whole->dtype, shape_elements(piece_shape(whole, piece))));
  Tensor alone;
  Tensor *tensor = row_as_tensor(scan, &alone, error);
  uint64_t size;
  if (!tensor || !tensor_size(tensor, &size, error)) return false;
  return result_count(out, size);
}

static bool read_crc(Scan *scan, sqlite3_context *out, Error *error) {
  Slice slice = row_slice(scan);
  Piece *piece = piece_of(slice);
  if (piece && piece->has_late_crc && !piece_prepare(slice.tensor, piece, error))
    return blame_tensor(slice.tensor, error);
  if (!piece || !piece->has_crc) return true;
  return result_count(out, piece->crc);
}

static bool read_data(Scan *scan, sqlite3_context *out, Error *error) {
  Tensor alone;
  Tensor *tensor = row_as_tensor(scan, &alone, error);
  if (!tensor) return false;
  return scan_result_blob(scan, encode_data, tensor, out, error);
}

static const Column columns[] = {
    FILE_COLUMN,
    {"name", "TEXT", .key = key_name},
    {"slice", "INTEGER", .read = read_slice},
    {"start", "TEXT", read_start, .check = check_shape_literal},
    {"shape", "TEXT", read_shape, .check = check_shape_literal},
    {"spec", "TEXT", .read = read_spec},
    {"shard", "TEXT", .read = read_shard},
    {"offset", "INTEGER", .read = read_offset},
    {"bytes", "INTEGER", .read = read_bytes},
    {"crc", "INTEGER", .read = read_crc},
    {"data", "BLOB", read_data, .is_hidden = true},
    {0},
};

const Table slices_table = {
    .name = "slices",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(State),
    .enter = enter,
};
