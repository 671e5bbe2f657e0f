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
static bool enter(Scan *scan, Error *error) {
  Checkpoint *checkpoint = scan->checkpoint;
  Slices *slices = memo_find(&checkpoint->memos, &slices_table);
  if (!slices) {
    if (!(slices = NEW(&checkpoint->arena, Slices, 1, error))) return false;
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
      Tensor *tensor = checkpoint->tensors.items[i];
      for (uint32_t index = 0; index < max_u64(tensor->n_pieces, 1); index++)
        if (!APPEND(&checkpoint->arena, *slices, ((Slice){tensor, index}), error)) return false;
    }
    if (!memo_keep(&checkpoint->memos, &slices_table, slices, error)) return false;
  }
  ((State *)scan->state)->slices = slices;
  scan->n_rows = slices->count;
  return true;
}

static bool row_place(const Scan *scan, Piece *place, Error *error) {
  Slice slice = row_slice(scan);
  *place = (Piece){.region.dims = slice.tensor->shape.dims, .region.whole_axes = UINT64_MAX};
  if (slice.tensor->n_pieces == 0) return tensor_prepare(slice.tensor, error);
  const Piece *piece = &slice.tensor->pieces[slice.index];
  *place = (Piece){.region.start = piece->region.start,
                   .region.dims = piece->region.dims,
                   .region.whole_axes = piece->region.whole_axes};
  return true;
}

// NULL for a computed tensor. V1 and TensorProtos must be looked into to learn where values are.
static bool row_piece(const Scan *scan, Piece **piece, Error *error) {
  Slice slice = row_slice(scan);
  *piece = slice.tensor->n_pieces ? &slice.tensor->pieces[slice.index] : NULL;
  if (!*piece) return tensor_prepare(slice.tensor, error);
  if ((*piece)->has_rough_offset) return true; // only its offset is yet to be found
  return !(*piece)->locate || (*piece)->has_crc || piece_prepare(slice.tensor, *piece, error) ||
         blame_tensor(slice.tensor, error);
}

// The piece as a tensor of its own, which can be read even if its siblings overlap or are missing.
static Tensor *row_as_tensor(const Scan *scan, Tensor *alone, Error *error) {
  Slice slice = row_slice(scan);
  Tensor *whole = slice.tensor;
  if (whole->n_pieces == 0 || !tensor_has_values(whole) ||
      (whole->n_pieces == 1 && shape_equal(piece_shape(whole, whole->pieces), whole->shape)))
    return whole;
  Piece *piece = &whole->pieces[slice.index];
  if (!piece_prepare(whole, piece, error)) return blame_tensor(whole, error), NULL;
  *alone = (Tensor){.name = whole->name,
                    .dtype = whole->dtype,
                    .shape = piece_shape(whole, piece),
                    .owner = whole->owner,
                    .pieces = piece,
                    .n_pieces = 1};
  alone->elements = shape_elements(alone->shape);
  alone->bytes =
      whole->dtype->kind == KIND_STRING ? UNKNOWN_SIZE : dtype_bytes(whole->dtype, alone->elements);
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

static bool read_start(Scan *scan, sqlite3_context *out, Error *error) {
  static const int64_t origin[MAX_RANK];
  Piece place;
  return row_place(scan, &place, error) &&
         result_shape(out,
                      (Shape){row_slice(scan).tensor->shape.rank,
                              place.region.start ? place.region.start : origin},
                      error);
}

static bool read_shape(Scan *scan, sqlite3_context *out, Error *error) {
  Piece place;
  return row_place(scan, &place, error) &&
         result_shape(out, piece_shape(row_slice(scan).tensor, &place), error);
}

static bool read_spec(Scan *scan, sqlite3_context *out, Error *error) {
  Piece place;
  Buffer spec = {0};
  if (!row_place(scan, &place, error)) return false;
  for (int axis = 0; axis < row_slice(scan).tensor->shape.rank; axis++) {
    if (axis) buffer_add_byte(&spec, ':');
    if (place.region.whole_axes >> axis & 1)
      buffer_add_byte(&spec, '-');
    else
      buffer_printf(&spec, "%" PRId64 ",%" PRId64, piece_start(&place, axis),
                    place.region.dims[axis]);
  }
  return result_buffer(out, &spec, error);
}

static bool read_shard(Scan *scan, sqlite3_context *out, Error *error) {
  Piece *piece;
  return row_piece(scan, &piece, error) &&
         (!piece || result_string(out, piece->extent->file->path));
}

static bool read_offset(Scan *scan, sqlite3_context *out, Error *error) {
  Piece *piece;
  if (!row_piece(scan, &piece, error)) return false;
  Tensor *tensor = row_slice(scan).tensor;
  bool is_rough = piece && piece->has_rough_offset && piece->locate;
  if (is_rough && !piece->locate(tensor, piece, error)) return blame_tensor(tensor, error);
  // A text graph's values are read from its binary form, in memory.
  bool is_in_file = piece && !piece->extent->compression &&
                    !(piece->extent->file->memory && piece->extent->file->path);
  return !is_in_file ||
         result_count(out, min_u64(add_capped(piece->extent->offset, piece->offset), INT64_MAX));
}

static bool read_bytes(Scan *scan, sqlite3_context *out, Error *error) {
  Slice slice = row_slice(scan);
  Tensor alone, *tensor = slice.tensor;
  uint64_t size;
  if (tensor->n_pieces && !tensor_has_values(tensor))
    return result_count(out, tensor->pieces[slice.index].size);
  if (tensor->n_pieces && tensor->dtype->kind != KIND_STRING)
    return result_count(
        out, dtype_bytes(tensor->dtype,
                         shape_elements(piece_shape(tensor, &tensor->pieces[slice.index]))));
  return (tensor = row_as_tensor(scan, &alone, error)) && tensor_size(tensor, &size, error) &&
         result_count(out, size);
}

static bool read_crc(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  Slice slice = row_slice(scan);
  const Piece *piece = slice.tensor->n_pieces ? &slice.tensor->pieces[slice.index] : NULL;
  return !piece || !piece->has_crc || result_count(out, piece->crc);
}

static bool read_data(Scan *scan, sqlite3_context *out, Error *error) {
  Tensor alone, *tensor = row_as_tensor(scan, &alone, error);
  return tensor && scan_result_blob(scan, encode_data, tensor, out, error);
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
