// Finding a chunk's values in its record.
//
// Opening a zip costs as much as reading 200 KB, and there is one for each tensor on each rank. But
// they repeat. The pickle, which says all about the values, comes before them, and their checksum
// directly after. So a record that has the size of an earlier one, and the same bytes up to its
// values, is not opened until it is checked.
#include "container/range.h"
#include "format/pytorch/distributed_record.h"

enum { LARGEST_HEAD = 2 * KIB };

typedef struct Pattern {
  Text head; // the bytes of the record before its storage
  const Piece *piece;
} Pattern;

// What two chunks must share to be worth comparing.
typedef struct {
  uint64_t words[2 + MAX_RANK];
  Text text; // in `words`
} PatternKey;

// The tensor that the record holds, if it is the chunk that the index describes.
static const Tensor *find_chunk(const Opened *opened, const Dtype *dtype, Shape shape,
                                Error *error) {
  const Checkpoint *checkpoint = opened->checkpoint;
  const Tensor *chunk = checkpoint->tensors.count ? checkpoint->tensors.items[0] : NULL;
  if (!chunk || chunk->name.size)
    error_set(error, FAULT_INDEX_MISMATCH, "it holds no tensor, where the index has one");
  else if (chunk->flaw)
    fail_with_flaw(error, chunk->flaw);
  else if (!dtype_equal(chunk->dtype, dtype) || !shape_equal(chunk->shape, shape))
    error_set(error, FAULT_INDEX_MISMATCH, "it holds %s %s, where the index has %s %s",
              chunk->dtype->name, shape_shown(chunk->shape).text, dtype->name,
              shape_shown(shape).text);
  else if (chunk->is_undecoded || chunk->quantization || !chunk->pieces->locate)
    error_set(error, FAULT_UNSUPPORTED, "its chunk is not a plain, dense tensor");
  else
    return chunk;
  return NULL;
}

// The piece lies in the storage as `like` does in its own.
static void place_piece(Piece *piece, const Piece *like, const Extent *storage) {
  *piece->extent = *storage;
  piece->encoding = like->encoding;
  piece->offset = like->offset;
  piece->size = like->size;
  piece->crc = storage->expected;
  piece->has_crc = like->has_crc;
  piece->locate = NULL;
}

static bool adopt_chunk(const Opened *opened, Tensor *tensor, Piece *piece, Error *error) {
  const Tensor *chunk = find_chunk(opened, tensor->dtype, piece_shape(tensor, piece), error);
  if (!chunk) return false;
  const Piece *stored = chunk->pieces;
  if (!record_verify(opened, stored->extent, error)) return false;
  Piece like = *stored;
  if (like.encoding.strides) {
    size_t size = (size_t)tensor->shape.rank * sizeof(int64_t);
    like.encoding.strides = arena_copy(&tensor->owner->arena, like.encoding.strides, size, error);
    if (!like.encoding.strides) return false;
  }
  extent_release(stored->extent);
  place_piece(piece, &like, stored->extent);
  return true;
}

static void spell_key(const Tensor *tensor, const Piece *piece, PatternKey *key) {
  const Record *record = piece->locator;
  size_t count = 0;
  key->words[count++] = record->range.size;
  key->words[count++] = (uintptr_t)tensor->dtype;
  for (int axis = 0; axis < tensor->shape.rank; axis++)
    key->words[count++] = (uint64_t)piece->region.dims[axis];
  key->text = (Text){(const char *)key->words, count * sizeof *key->words};
}

// For a piece that has just been found in its zip.
static bool keep_pattern(const Piece *piece, Text key, Error *error) {
  const Record *record = piece->locator;
  const Extent *storage = piece->extent;
  uint64_t head_size = storage->offset - record->range.offset;
  if (storage->compression || !piece->has_crc || head_size > LARGEST_HEAD) return true;
  Distributed *state = record->owner;
  Arena *arena = &state->checkpoint->arena;
  char *head = NEW(arena, char, head_size, error);
  if (!head || !range_read(&record->range, 0, head_size, head, error)) return false;
  size_t place = state->patterns.count;
  Pattern pattern = {{head, head_size}, piece};
  return arena_text(arena, key, &key, error) && APPEND(arena, state->patterns, pattern, error) &&
         name_index_add(&state->pattern_keys, arena, key, place, error);
}

// An Attachment's `verify`, for all of a record but the values, which are verified as a piece.
static bool verify_around_values(void *record, Error *error) {
  Opened opened;
  bool ok = record_open(record, &opened, error);
  if (ok) {
    const Checkpoint *inside = opened.checkpoint;
    const Tensor *chunk = inside->tensors.count ? inside->tensors.items[0] : NULL;
    if (chunk && chunk->n_pieces)
      ok = record_verify(&opened, chunk->pieces->extent, error);
    else
      ok = malformed(error, "its zip's directory doesn't lead to its tensor");
  }
  record_close(&opened);
  return ok || record_blame(record, error);
}

static bool follow_pattern(const Pattern *pattern, Piece *piece, bool *fits, Error *error) {
  Record *record = piece->locator;
  const Piece *like = pattern->piece;
  char head[LARGEST_HEAD];
  size_t head_size = pattern->head.size;
  if (!range_read(&record->range, 0, head_size, head, error)) return false;
  *fits = text_equal((Text){head, head_size}, pattern->head);
  if (!*fits) return true;
  uint32_t crc;
  if (!zip_read_trailing_crc(&record->range, head_size + like->extent->size, fits, &crc, error))
    return false;
  if (!*fits) return true;

  Checkpoint *checkpoint = record->owner->checkpoint;
  Attachment rest = {&record->range, verify_around_values, record};
  if (!APPEND(&checkpoint->arena, checkpoint->attachments, rest, error)) return false;
  Extent storage = range_part(&record->range, head_size, like->extent->size);
  storage.checksum = like->extent->checksum;
  storage.expected = crc;
  place_piece(piece, like, &storage);
  return true;
}

static bool open_chunk(Tensor *tensor, Piece *piece, Error *error) {
  Opened opened;
  bool ok =
      record_open(piece->locator, &opened, error) && adopt_chunk(&opened, tensor, piece, error);
  record_close(&opened);
  return ok;
}

bool distributed_locate_chunk(Tensor *tensor, Piece *piece, Error *error) {
  const Record *record = piece->locator;
  const Distributed *state = record->owner;
  PatternKey key;
  spell_key(tensor, piece, &key);
  const NameEntry *known = name_index_find(&state->pattern_keys, key.text);
  bool fits = false;
  if (known && !follow_pattern(&state->patterns.items[known->value], piece, &fits, error))
    return record_blame(record, error);
  if (fits) return true;
  if (!open_chunk(tensor, piece, error)) return record_blame(record, error);
  return known || keep_pattern(piece, key.text, error);
}
