#include "analysis/zero_tail.h"

#include <assert.h>
#include <stdlib.h>

#include "base/bounds.h"

enum { FIRST_STEP_BYTES = 4 * KIB, LONGEST_STEP_BYTES = 512 * KIB };

static size_t count_end_zeros(const char *bytes, size_t size) {
  bool are_all_zeros = bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
  if (are_all_zeros) return size;
  size_t count = 0;
  while (bytes[size - 1 - count] == 0) count++;
  return count;
}

static bool step_back(File *file, uint64_t *start, size_t size, Error *error) {
  char *bytes = allocate(size, error);
  bool ok = bytes && file_read(file, *start - size, size, bytes, error);
  if (ok) *start -= count_end_zeros(bytes, size);
  free(bytes);
  return ok;
}

bool find_zero_tail(File *file, uint64_t *start, Error *error) {
  *start = file->size - file->n_end_zeros;
  while (*start > 0) {
    // The last step runs into values, which will be read again, so it is short beside the zeros.
    uint64_t step = min_u64(FIRST_STEP_BYTES + (file->size - *start) / 128, LONGEST_STEP_BYTES);
    uint64_t step_start = *start - min_u64(*start, step);
    // `error` holds what the caller is explaining, and is left alone if possible.
    Error failure;
    if (!step_back(file, start, *start - step_start, &failure)) {
      if (error_is_fatal(&failure)) *error = failure;
      return !error_is_fatal(&failure);
    }
    if (*start > step_start) break;
  }
  // Sparing a few zeros would only split a request.
  if (file->size - *start >= FIRST_STEP_BYTES) file->n_end_zeros = file->size - *start;
  return true;
}

void blame_zero_tail(const File *file, uint64_t start, Error *error) {
  Error cause = *error;
  error_set(error, FAULT_ZERO_FILLED, "%.1200s; %.600s is all zeros from offset %" PRIu64 " on",
            cause.message, file_label(file), start);
}

enum { FEWEST_ZEROS_IN_TENSOR = 16, FEWEST_ZEROS_IN_FILE = KIB, SAMPLE_BYTES = 16 * KIB };

// A row runs along the axis that is stored fastest, passing over those of a 1 by 1 kernel.
static uint64_t row_bytes(const Tensor *tensor, const Piece *piece) {
  Shape shape = piece_shape(tensor, piece);
  int place = shape.rank - 1;
  while (place > 1 && shape.dims[axis_at(tensor->order, place)] == 1) place--;
  uint64_t length = place < 0 ? 1 : (uint64_t)shape.dims[axis_at(tensor->order, place)];
  uint64_t bytes = dtype_bytes(tensor->dtype, length);
  return piece->encoding.is_packed ? bytes * tensor->dtype->bits / 8 : bytes;
}

// The most zeros in a row among the piece's `size` bytes before `end`.
static bool measure_zeros(const Piece *piece, uint64_t end, size_t size, size_t *longest,
                          Error *error) {
  char bytes[SAMPLE_BYTES];
  assert(size <= sizeof bytes && size <= end);
  if (!extent_peek(piece->extent, piece->offset + end - size, size, bytes, error)) return false;
  size_t run = 0;
  *longest = 0;
  for (size_t i = 0; i < size; i++) {
    run = bytes[i] ? 0 : run + 1;
    *longest = max_u64(*longest, run);
  }
  return true;
}

// Whether the piece has such zeros before `cut` too. Padded columns are zero in the row before as
// well, and a pruned tensor has gaps as long as one that merely ends it.
static bool find_precedent(const Piece *piece, uint64_t row, uint64_t cut, bool *is_found,
                           Error *error) {
  uint64_t row_start = cut - cut % row, rest_of_row = row - cut % row;
  size_t longest;
  *is_found = false;
  if (row_start > 0) {
    size_t size = min_u64(rest_of_row, SAMPLE_BYTES);
    if (!measure_zeros(piece, row_start, size, &longest, error)) return false;
    *is_found = longest == size;
  }
  if (*is_found || row_start + row < piece->size) return true;
  if (!measure_zeros(piece, cut, min_u64(cut, SAMPLE_BYTES), &longest, error)) return false;
  *is_found = longest >= max_u64(rest_of_row / 2, FEWEST_ZEROS_IN_TENSOR);
  return true;
}

// Whether the piece's zeros begin at index `kept` of an axis whose indices take `unit` bytes each.
static bool has_zeros_from(const Piece *piece, uint64_t unit, uint64_t kept, uint64_t length,
                           bool *has_zeros, Error *error) {
  size_t before = min_u64(unit, SAMPLE_BYTES), longest;
  size_t after = min_u64((length - kept) * unit, SAMPLE_BYTES);
  if (!measure_zeros(piece, kept * unit, before, &longest, error)) return false;
  *has_zeros = false;
  if (longest == before) return true;
  if (!measure_zeros(piece, kept * unit + after, after, &longest, error)) return false;
  *has_zeros = longest == after;
  return true;
}

static bool is_plain_matrix(const Tensor *tensor) {
  if (tensor->shape.rank != 2 || tensor->n_pieces != 1 || tensor->elements == 0) return false;
  const Piece *piece = tensor->pieces;
  if (!piece->state.is_prepared || piece->extent->compression) return false;
  if (piece->encoding.kind != ENCODING_RAW || piece->encoding.strides) return false;
  return dtype_is_number(tensor->dtype) && piece->size == tensor->elements * tensor->dtype->size;
}

// A vector has no row before to show that it is padded. But a padded bias has a weight, with rows
// or columns of zeros from the same index on.
static bool find_padded_weight(const Tensor *vector, uint64_t kept, bool *is_found, Error *error) {
  const Checkpoint *owner = vector->owner;
  uint64_t length = vector->elements;
  *is_found = false;
  for (size_t i = 0; i < owner->tensors.count && !*is_found; i++) {
    const Tensor *weight = owner->tensors.items[i];
    if (!is_plain_matrix(weight)) continue;
    uint64_t n_rows = (uint64_t)weight->shape.dims[0], n_columns = (uint64_t)weight->shape.dims[1];
    uint64_t size = weight->dtype->size;
    const Piece *piece = weight->pieces;
    if (weight == vector || piece->extent->file != vector->pieces->extent->file) continue;
    if (n_rows == length && !has_zeros_from(piece, n_columns * size, kept, length, is_found, error))
      return false;
    if (*is_found || n_columns != length) continue;
    if (!has_zeros_from(piece, size, kept, length, is_found, error)) return false;
  }
  return true;
}

bool zero_tail_is_plausible(const Tensor *tensor, const Piece *piece, uint64_t start,
                            Error *error) {
  const File *file = piece->extent->file;
  bool is_plain = piece->encoding.kind == ENCODING_RAW && tensor->dtype->kind != KIND_STRING;
  if (!tensor_has_values(tensor) || !is_plain) return true;
  // The last value that is not zero may itself end in zero bytes.
  uint64_t kept = start - (piece->extent->offset + piece->offset);
  uint64_t cut = divide_up(kept, tensor->dtype->size) * tensor->dtype->size;
  if (cut + FEWEST_ZEROS_IN_TENSOR > piece->size) return true;
  if (file->size - start < FEWEST_ZEROS_IN_FILE) return true;
  uint64_t row = row_bytes(tensor, piece);
  if (row == 0 || cut % row == 0) return true;

  bool has_precedent;
  if (!find_precedent(piece, row, cut, &has_precedent, error)) return blame_tensor(tensor, error);
  bool is_vector = row == piece->size && row == tensor->elements * tensor->dtype->size;
  if (!has_precedent && is_vector &&
      !find_padded_weight(tensor, cut / tensor->dtype->size, &has_precedent, error))
    return blame_tensor(tensor, error);
  if (has_precedent) return true;
  error_set(error, FAULT_ZERO_FILLED,
            "zeros begin inside one of its rows, and fill the later tensors");
  blame_tensor(tensor, error);
  blame_zero_tail(file, start, error);
  return false;
}
