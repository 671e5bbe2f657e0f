//   array:    an extension that holds [[dimensions], the dtype's name, row-major bytes]
//   chunked:  {FLAX_CHUNKED_KEY: true, "shape": {"0": size, ...}, "chunks": {"0": array, ...}},
//             whose arrays are flat, and end anywhere in a row
#include "format/flax/array.h"

#include <stdio.h>

#include "container/range.h"

enum { EXTENSION_ARRAY = 1, EXTENSION_SCALAR = 3 };
enum { ARRAY_FIELDS = 3, CHUNKED_KEYS = 3 };

bool flax_is_array(MsgpackToken token) {
  if (token.kind != MSGPACK_EXTENSION) return false;
  return token.extension == EXTENSION_ARRAY || token.extension == EXTENSION_SCALAR;
}

// Reads a string that fits in `capacity`, with its NUL.
static bool read_word(Stream *stream, const char *what, char *word, size_t capacity, Error *error) {
  uint64_t size;
  if (!msgpack_expect(stream, MSGPACK_STRING, what, &size, error)) return false;
  if (size >= capacity) return malformed(error, "%s has %" PRIu64 " bytes", what, size);
  word[size] = '\0';
  return stream_read(stream, size, word, error);
}

static bool expect_key(Stream *stream, const char *key, Error *error) {
  char word[32];
  if (!read_word(stream, "a chunked array's key", word, sizeof word, error)) return false;
  return strcmp(word, key) == 0 || malformed(error, "a chunked array lacks the key '%s'", key);
}

static bool expect_index(Stream *stream, uint64_t index, Error *error) {
  char key[24];
  snprintf(key, sizeof key, "%" PRIu64, index);
  return expect_key(stream, key, error);
}

// From an array, or from a map whose keys count from 0.
static bool read_dims(Stream *stream, MsgpackKind kind, Numbers *dims, Error *error) {
  uint64_t rank;
  if (!msgpack_expect(stream, kind, "a shape", &rank, error)) return false;
  if (!rank_allowed(rank, error)) return false;
  dims->count = (int)rank;
  for (uint64_t axis = 0; axis < rank; axis++) {
    uint64_t size;
    if (kind == MSGPACK_MAP && !expect_index(stream, axis, error)) return false;
    if (!msgpack_expect(stream, MSGPACK_UNSIGNED, "a dimension", &size, error)) return false;
    dims->items[axis] = (int64_t)size;
  }
  return true;
}

bool flax_describe_array(Stream *stream, MsgpackToken token, FlaxArray *array, Error *error) {
  uint64_t start = stream->at, n_fields;
  if (!msgpack_expect(stream, MSGPACK_ARRAY, "an array", &n_fields, error)) return false;
  if (n_fields != ARRAY_FIELDS)
    return malformed(error, "the array at offset %" PRIu64 " is not a shape, a dtype and bytes",
                     start);
  if (!read_dims(stream, MSGPACK_ARRAY, &array->dims, error)) return false;
  if (!read_word(stream, "a dtype's name", array->type, sizeof array->type, error)) return false;
  if (!msgpack_expect(stream, MSGPACK_BINARY, "a run of bytes", &array->size, error)) return false;
  array->offset = stream->at;
  return array->offset + array->size == start + token.size ||
         malformed(error, "the array at offset %" PRIu64 " is not as long as it says", start);
}

static Tensor *add_tensor(Checkpoint *checkpoint, Text name, const char *type, const Numbers *dims,
                          Error *error) {
  const Dtype *dtype = dtype_named(text_of(type));
  if (!dtype || !dtype_is_number(dtype))
    dtype = dtype_unknown(&checkpoint->arena, text_of(type), error);
  return dtype ? checkpoint_add_tensor(checkpoint, name, dtype, numbers_shape(dims), error) : NULL;
}

static bool check_size(const Tensor *tensor, uint64_t elements, uint64_t size, Error *error) {
  if (!tensor_has_values(tensor)) return true;
  uint64_t needed = dtype_bytes(tensor->dtype, elements);
  return size == needed ||
         malformed(error, "%" PRIu64 " elements of %s need %" PRIu64 " bytes, but have %" PRIu64,
                   elements, tensor->dtype->name, needed, size);
}

bool flax_add_array(Checkpoint *checkpoint, Text name, const FlaxArray *array, Stream *stream,
                    Error *error) {
  if (!stream_skip(stream, array->size, error)) return false;
  Tensor *tensor = add_tensor(checkpoint, name, array->type, &array->dims, error);
  if (!tensor) return false;
  Extent part = range_part(stream->extent, array->offset, array->size);
  if (!tensor_add_range(tensor, part.file, part.offset, part.size, error)) return false;
  return check_size(tensor, tensor->elements, array->size, error) || tensor_defer(tensor, error);
}

typedef struct {
  Numbers dims;
  Tensor *tensor; // NULL until the first chunk has given the dtype
  FlaxArray first;
  uint64_t n_placed; // elements
  LIST(Piece) pieces;
} Chunked;

// A piece is a box, so the chunk is cut into the few that make it up.
static bool add_boxes(Chunked *chunked, Extent bytes, uint64_t count, Error *error) {
  Tensor *tensor = chunked->tensor;
  Arena *arena = &tensor->owner->arena;
  for (uint64_t done = 0; done < count;) {
    Box box;
    box_of_range(tensor->shape, chunked->n_placed + done, count - done, &box);
    Piece piece = {.size = dtype_bytes(tensor->dtype, box_elements(&box))};
    piece.region.start = arena_copy(arena, box.start, (size_t)box.rank * sizeof(int64_t), error);
    if (!piece.region.start) return false;
    piece.region.dims = arena_copy(arena, box.size, (size_t)box.rank * sizeof(int64_t), error);
    if (!piece.region.dims) return false;
    Extent part = range_part(&bytes, dtype_bytes(tensor->dtype, done), piece.size);
    piece.extent = checkpoint_add_extent(tensor->owner, part, error);
    if (!piece.extent || !APPEND(arena, chunked->pieces, piece, error)) return false;
    done += box_elements(&box);
  }
  return true;
}

static bool place_chunk(Chunked *chunked, const FlaxArray *chunk, Stream *stream, Error *error) {
  Tensor *tensor = chunked->tensor;
  if (chunk->dims.count != 1 || strcmp(chunk->type, chunked->first.type) != 0)
    return malformed(error, "its chunks are not all flat and of one dtype");
  uint64_t count = (uint64_t)chunk->dims.items[0];
  if (!range_fits(chunked->n_placed, count, tensor->elements))
    return malformed(error, "its chunks hold more than its shape has room for");
  if (!check_size(tensor, count, chunk->size, error)) return false;
  Extent bytes = range_part(stream->extent, chunk->offset, chunk->size);
  if (tensor_has_values(tensor) && !add_boxes(chunked, bytes, count, error)) return false;
  chunked->n_placed += count;
  return stream_skip(stream, chunk->size, error);
}

static bool read_chunk(Stream *stream, uint64_t index, FlaxArray *chunk, Error *error) {
  MsgpackToken token;
  if (!expect_index(stream, index, error) || !msgpack_next(stream, &token, error)) return false;
  if (!flax_is_array(token)) return malformed(error, "one of its chunks is not an array");
  return flax_describe_array(stream, token, chunk, error);
}

static bool read_chunked_head(Stream *stream, Numbers *dims, uint64_t *n_chunks, Error *error) {
  uint64_t flag;
  if (!msgpack_expect(stream, MSGPACK_BOOLEAN, "a flag", &flag, error)) return false;
  if (!expect_key(stream, "shape", error)) return false;
  if (!read_dims(stream, MSGPACK_MAP, dims, error)) return false;
  if (!expect_key(stream, "chunks", error)) return false;
  if (!msgpack_expect(stream, MSGPACK_MAP, "a map of chunks", n_chunks, error)) return false;
  if (*n_chunks > MAX_FLAX_CHUNKS)
    return fail(error, FAULT_LIMIT, "it has more chunks than the limit of %d", MAX_FLAX_CHUNKS);
  return *n_chunks > 0 || malformed(error, "it is a chunked array with no chunks");
}

bool flax_add_chunked(Checkpoint *checkpoint, Text name, uint64_t n_keys, Stream *stream,
                      Error *error) {
  if (n_keys != CHUNKED_KEYS) return malformed(error, "a chunked array has keys of its own");
  Chunked chunked = {0};
  uint64_t n_chunks;
  if (!read_chunked_head(stream, &chunked.dims, &n_chunks, error)) return false;
  if (!read_chunk(stream, 0, &chunked.first, error)) return false;
  Tensor *tensor = add_tensor(checkpoint, name, chunked.first.type, &chunked.dims, error);
  chunked.tensor = tensor;
  if (!tensor || !place_chunk(&chunked, &chunked.first, stream, error)) return false;
  for (uint64_t i = 1; i < n_chunks; i++) {
    FlaxArray chunk;
    if (!read_chunk(stream, i, &chunk, error)) return false;
    if (!place_chunk(&chunked, &chunk, stream, error)) return false;
  }
  if (chunked.pieces.count) tensor->pieces = chunked.pieces.items;
  tensor->n_pieces = (uint32_t)chunked.pieces.count;
  if (chunked.n_placed == tensor->elements) return true;
  error_set(error, FAULT_COVERAGE, "its chunks hold %" PRIu64 " of its %" PRIu64 " elements",
            chunked.n_placed, tensor->elements);
  return tensor_defer(tensor, error);
}
