#include "read/piece.h"

#include <assert.h>

#include "read/normalize.h"

// How many stored scalars hold that many elements.
static uint64_t scalars_for(const Piece *piece, const Dtype *dtype, uint64_t elements) {
  if (piece->encoding.is_packed) return divide_up(elements, 8 / dtype->bits);
  return dtype->part ? elements * 2 : elements / dtype->block;
}

static bool check_view(Tensor *tensor, Piece *piece, Error *error) {
  Shape shape = piece_shape(tensor, piece);
  uint64_t elements = shape_elements(shape);
  uint64_t span = shape_span(shape, piece->encoding.strides);
  uint64_t element_size = tensor->dtype->size;
  piece->state.stored = piece->size / element_size;
  if (piece->encoding.is_packed) piece->state.stored *= 8 / tensor->dtype->bits;
  if (span > piece->state.stored)
    return malformed(error,
                     "its strides reach %" PRIu64 " elements, outside the %" PRIu64 " stored", span,
                     piece->state.stored);
  if (span >= elements) return true;
  return checkpoint_expand(tensor->owner, (elements - span) * element_size, error);
}

static bool check_fill(Tensor *tensor, Piece *piece, uint64_t elements, uint64_t scalars,
                       Error *error) {
  uint64_t stored = min_u64(tensor->dtype->part ? scalars / 2 : scalars, elements);
  piece->state.stored = stored;
  uint64_t filler_size = tensor->dtype->size;
  if (tensor->dtype->kind == KIND_STRING && stored) {
    StringRef last;
    if (!piece_read(tensor, piece, stored - 1, 1, &last, error)) return false;
    filler_size += last.size;
  }
  return checkpoint_expand(tensor->owner, multiply_capped(elements - stored, filler_size), error);
}

static bool wrong_count(const Tensor *tensor, const Piece *piece, uint64_t held, const char *unit,
                        uint64_t needed, Error *error) {
  return malformed(error, "it holds %" PRIu64 " %s, but %s of shape %s needs %" PRIu64, held, unit,
                   tensor->dtype->name, shape_shown(piece_shape(tensor, piece)).text, needed);
}

// Checks that the piece holds as many elements as its shape has.
static bool check_count(Tensor *tensor, Piece *piece, Error *error) {
  uint64_t elements = shape_elements(piece_shape(tensor, piece));
  piece->state.stored = elements;
  if (piece->encoding.strides) return elements == 0 || check_view(tensor, piece, error);

  uint64_t needed = scalars_for(piece, tensor->dtype, elements);
  if (piece->encoding.kind == ENCODING_RAW) {
    uint64_t width = scalar_width(tensor->dtype);
    if (piece->encoding.fills && piece->size % width == 0)
      return check_fill(tensor, piece, elements, piece->size / width, error);
    return piece->size == needed * width ||
           wrong_count(tensor, piece, piece->size, "bytes", needed * width, error);
  }
  uint64_t held;
  if (!values_index(tensor, piece, &held, error)) return false;
  if (piece->encoding.fills) return check_fill(tensor, piece, elements, held, error);
  return held == needed || wrong_count(tensor, piece, held, "values", needed, error);
}

static bool check_present(const Piece *piece, Error *error) {
  const Extent *extent = piece->extent;
  return extent->compression || file_holds(extent->file, extent->offset, extent->size, error);
}

bool piece_prepare(Tensor *tensor, Piece *piece, Error *error) {
  if (piece->state.is_prepared) return true;
  if (!check_present(piece, error)) return false;
  if (piece->locate) {
    if (!piece->locate(tensor, piece, error)) return false;
    piece->locate = NULL;
    if (!check_present(piece, error)) return false;
  }
  if (tensor_has_values(tensor) && !check_count(tensor, piece, error)) {
    // Values that had to be parsed to be counted may only be damaged.
    if (piece->encoding.kind != ENCODING_RAW) extent_explain(piece->extent, error);
    return false;
  }
  piece->state.is_prepared = true;
  return true;
}

static bool read_scalars(const Piece *piece, const Dtype *dtype, uint64_t first, uint64_t count,
                         void *out, Error *error) {
  size_t width = scalar_width(dtype);
  if (piece->encoding.kind != ENCODING_RAW)
    return values_read(piece, dtype, width, first, count, out, error);
  return extent_read(piece->extent, piece->offset + first * width, count * width, out, error);
}

static bool read_packed(const Piece *piece, const Dtype *dtype, uint64_t first, uint64_t count,
                        void *out, Error *error) {
  uint64_t per_byte = 8 / dtype->bits, skipped = first % per_byte;
  uint64_t n_bytes = divide_up(skipped + count, per_byte);
  if (!read_scalars(piece, dtype, first / per_byte, n_bytes, out, error)) return false;
  spread_packed(dtype, skipped, count, out);
  return true;
}

static bool read_stored(const Tensor *tensor, const Piece *piece, uint64_t first, uint64_t count,
                        void *out, Error *error) {
  const Dtype *dtype = tensor->dtype;
  bool ok = piece->encoding.is_packed ? read_packed(piece, dtype, first, count, out, error)
                                      : read_scalars(piece, dtype, scalars_for(piece, dtype, first),
                                                     scalars_for(piece, dtype, count), out, error);
  if (ok) normalize_elements(&piece->encoding, dtype, count, out);
  return ok;
}

// With the last stored element, or with zeros if there is none.
static bool fill(const Tensor *tensor, const Piece *piece, uint64_t count, char *out,
                 Error *error) {
  size_t element_size = tensor->dtype->size, size = count * element_size;
  if (piece->state.stored == 0)
    memset(out, 0, element_size);
  else if (!read_stored(tensor, piece, piece->state.stored - 1, 1, out, error))
    return false;
  for (size_t done = element_size; done < size; done *= 2)
    memcpy(out + done, out, min_u64(done, size - done));
  return workers_proceed(tensor->owner->workers, error);
}

bool piece_read(const Tensor *tensor, Piece *piece, uint64_t first, uint64_t count, void *out,
                Error *error) {
  set_flag(&piece->state.was_read);
  uint64_t stored = piece->state.stored;
  uint64_t present = first < stored ? min_u64(count, stored - first) : 0;
  if (present && !read_stored(tensor, piece, first, present, out, error)) return false;
  if (present == count) return true;
  assert(piece->encoding.fills);
  return fill(tensor, piece, count - present, (char *)out + present * tensor->dtype->size, error);
}

enum { RUNS_AT_ONCE = 128 };

// Each run is a plain range of the extent.
static bool read_plain_runs(const Tensor *tensor, const Piece *piece, const ElementRun *runs,
                            size_t count, Error *error) {
  const Dtype *dtype = tensor->dtype;
  ReadRange ranges[RUNS_AT_ONCE];
  for (size_t i = 0; i < count; i++)
    ranges[i] = (ReadRange){piece->offset + dtype_bytes(dtype, runs[i].first),
                            dtype_bytes(dtype, runs[i].count), runs[i].out};
  if (!extent_read_ranges(piece->extent, ranges, count, error)) return false;
  for (size_t i = 0; i < count; i++)
    normalize_elements(&piece->encoding, dtype, runs[i].count, runs[i].out);
  return true;
}

bool piece_read_runs(const Tensor *tensor, Piece *piece, const ElementRun *runs, size_t count,
                     Error *error) {
  const Encoding *encoding = &piece->encoding;
  bool are_plain = encoding->kind == ENCODING_RAW && !encoding->is_packed && !encoding->fills;
  size_t step = are_plain ? RUNS_AT_ONCE : 1;
  set_flag(&piece->state.was_read);
  for (size_t at = 0; at < count; at += step) {
    const ElementRun *next = &runs[at];
    bool ok = are_plain ? read_plain_runs(tensor, piece, next, min_u64(step, count - at), error)
                        : piece_read(tensor, piece, next->first, next->count, next->out, error);
    if (!ok) return false;
  }
  return true;
}
