#include "read/piece.h"

// A complex number is two values in a protobuf field, and two numbers to swap.
static size_t scalar_width(const Dtype *dtype) {
  return dtype->part ? dtype->part->size : dtype->size;
}

static uint64_t scalars_for(const Piece *piece, const Dtype *dtype, uint64_t elements) {
  if (piece->encoding.is_packed) return divide_up(elements, 8 / dtype->bits);
  return dtype->part ? elements * 2 : elements / dtype->block;
}

static bool check_view(Tensor *tensor, Piece *piece, Error *error) {
  uint64_t span = shape_span(tensor->shape, piece->encoding.strides), size = tensor->dtype->size;
  piece->state.stored = piece->size / size;
  if (span > piece->state.stored)
    return malformed(error,
                     "its strides reach %" PRIu64 " elements, outside the %" PRIu64 " stored", span,
                     piece->state.stored);
  return span >= tensor->elements ||
         checkpoint_expand(tensor->owner, (tensor->elements - span) * size, error);
}

static bool check_fill(Tensor *tensor, Piece *piece, uint64_t elements, uint64_t scalars,
                       Error *error) {
  piece->state.stored = min_u64(tensor->dtype->part ? scalars / 2 : scalars, elements);
  uint64_t each = tensor->dtype->size;
  if (tensor->dtype->kind == KIND_STRING && piece->state.stored) {
    StringRef last;
    if (!piece_read(tensor, piece, piece->state.stored - 1, 1, &last, error)) return false;
    each += last.size;
  }
  return checkpoint_expand(tensor->owner, multiply_capped(elements - piece->state.stored, each),
                           error);
}

static bool check_count(Tensor *tensor, Piece *piece, Error *error) {
  const Dtype *dtype = tensor->dtype;
  Shape shape = piece_shape(tensor, piece);
  uint64_t elements = piece->state.stored = shape_elements(shape);
  if (piece->encoding.strides) return elements == 0 || check_view(tensor, piece, error);

  uint64_t width = scalar_width(dtype), scalars = piece->size / width;
  uint64_t needed = scalars_for(piece, dtype, elements);
  if (piece->encoding.kind != ENCODING_RAW && !values_index(tensor, piece, &scalars, error))
    return false;
  bool is_ragged = piece->encoding.kind == ENCODING_RAW && piece->size % width;
  if (piece->encoding.fills && !is_ragged)
    return check_fill(tensor, piece, elements, scalars, error);
  if (scalars == needed && !is_ragged) return true;
  bool in_bytes = piece->encoding.kind == ENCODING_RAW;
  return malformed(error, "it holds %" PRIu64 " %s, but %s of shape %s needs %" PRIu64,
                   in_bytes ? piece->size : scalars, in_bytes ? "bytes" : "values", dtype->name,
                   shape_shown(shape).text, in_bytes ? needed * width : needed);
}

static bool check_present(const Piece *piece, Error *error) {
  const Extent *extent = piece->extent;
  return !extent || extent->compression ||
         file_holds(extent->file, extent->offset, extent->size, error);
}

bool piece_prepare(Tensor *tensor, Piece *piece, Error *error) {
  if (piece->state.is_prepared) return true;
  if (!check_present(piece, error) || (piece->locate && !piece->locate(tensor, piece, error)))
    return false;
  piece->locate = NULL;
  if (!check_present(piece, error)) return false;
  if (tensor_has_values(tensor) && !check_count(tensor, piece, error))
    return piece->encoding.kind != ENCODING_RAW && extent_explain(piece->extent, error);
  return piece->state.is_prepared = true;
}

static bool read_scalars(const Piece *piece, const Dtype *dtype, uint64_t first, uint64_t count,
                         void *out, Error *error) {
  size_t width = scalar_width(dtype);
  if (piece->encoding.kind != ENCODING_RAW)
    return values_read(piece, dtype, width, first, count, out, error);
  return extent_read(piece->extent, piece->offset + first * width, count * width, out, error);
}

// Spreads the bytes out in place, from the back.
static bool read_packed(const Piece *piece, const Dtype *dtype, uint64_t first, uint64_t count,
                        uint8_t *out, Error *error) {
  uint64_t per_byte = 8 / dtype->bits, skipped = first % per_byte;
  if (!read_scalars(piece, dtype, first / per_byte, divide_up(skipped + count, per_byte), out,
                    error))
    return false;
  for (uint64_t i = count; i--;)
    out[i] = out[(skipped + i) / per_byte] >> (skipped + i) % per_byte * dtype->bits;
  return true;
}

#define SWAP_EACH(bits, bytes, size) \
  for (size_t at = 0; at < (size); at += (bits) / 8) { \
    uint##bits##_t swapped = \
        __builtin_bswap##bits((uint##bits##_t)load_le((bytes) + at, (bits) / 8)); \
    memcpy((bytes) + at, &swapped, (bits) / 8); \
  }

static void swap_bytes(const Dtype *dtype, uint8_t *bytes, size_t size) {
  if (dtype->kind == KIND_BLOCK) {
    for (size_t block = 0; block < size; block += dtype->size)
      SWAP_EACH(16, bytes + block + dtype->halves_at, 2 * (size_t)dtype->n_halves)
    return;
  }
  if (scalar_width(dtype) == 2) SWAP_EACH(16, bytes, size)
  if (scalar_width(dtype) == 4) SWAP_EACH(32, bytes, size)
  if (scalar_width(dtype) == 8) SWAP_EACH(64, bytes, size)
}

static void negate(const Piece *piece, const Dtype *dtype, uint8_t *bytes, size_t size) {
  for (size_t at = 0; at < size; at += dtype->size) {
    if (piece->encoding.negates_real) bytes[at + scalar_width(dtype) - 1] ^= 0x80;
    if (piece->encoding.negates_imaginary && dtype->part) bytes[at + dtype->size - 1] ^= 0x80;
  }
}

// Equal values must give equal bytes, whatever a writer left in the spare bits.
static void clean_narrow(const Dtype *dtype, uint8_t *bytes, size_t size) {
  uint8_t mask = (uint8_t)((1U << dtype->bits) - 1);
  uint8_t sign = dtype->kind == KIND_SIGNED ? mask / 2 + 1 : 0;
  if (dtype->kind == KIND_BOOL)
    for (size_t i = 0; i < size; i++) bytes[i] = bytes[i] != 0;
  else
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)(((bytes[i] & mask) ^ sign) - sign);
}

static bool read_stored(const Tensor *tensor, const Piece *piece, uint64_t first, uint64_t count,
                        void *out, Error *error) {
  const Dtype *dtype = tensor->dtype;
  if (piece->encoding.is_packed ? !read_packed(piece, dtype, first, count, out, error)
                                : !read_scalars(piece, dtype, scalars_for(piece, dtype, first),
                                                scalars_for(piece, dtype, count), out, error))
    return false;
  size_t size = dtype_bytes(dtype, count);
  if (piece->encoding.is_big_endian) swap_bytes(dtype, out, size);
  if (piece->encoding.negates_real || piece->encoding.negates_imaginary)
    negate(piece, dtype, out, size);
  if (dtype_is_number(dtype) && dtype->bits < 8) clean_narrow(dtype, out, size);
  return true;
}

bool piece_read(const Tensor *tensor, Piece *piece, uint64_t first, uint64_t count, void *out,
                Error *error) {
  if (!atomic_load_explicit(&piece->state.was_read, memory_order_relaxed))
    piece->state.was_read = true;
  uint64_t present = first < piece->state.stored ? min_u64(count, piece->state.stored - first) : 0;
  if (present && !read_stored(tensor, piece, first, present, out, error)) return false;
  if (present == count) return true;

  size_t each = tensor->dtype->size, size = (count - present) * each;
  char *rest = (char *)out + present * each;
  if (piece->state.stored == 0)
    memset(rest, 0, each);
  else if (!read_stored(tensor, piece, piece->state.stored - 1, 1, rest, error))
    return false;
  for (size_t done = each; done < size; done *= 2)
    memcpy(rest + done, rest, min_u64(done, size - done));
  return workers_proceed(tensor->owner->workers, error);
}

bool piece_read_runs(const Tensor *tensor, Piece *piece, const ElementRun *runs, size_t count,
                     Error *error) {
  for (size_t i = 0; i < count; i++)
    if (!piece_read(tensor, piece, runs[i].first, runs[i].count, runs[i].out, error)) return false;
  return true;
}
