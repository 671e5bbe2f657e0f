// A V2 index's entries, in the order of their keys:
//
//   ""                 a BundleHeaderProto
//   0, a name, a box   a BundleEntryProto for each slice of a tensor that is stored in slices
//   a name             a BundleEntryProto for each tensor, which gives its place or its slices
#include <stdlib.h>

#include "container/sorted_table.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v2.h"

enum {
  FORMAT_VERSION = 1,
  BIG_ENDIAN_CODE = 1, // little is 0
  LARGEST_ENTRY_BYTES = 32 * MIB,
  // Entries are unpacked into this much memory over and over, so that it stays in the cache.
  SCRATCH_BYTES = 16 * KIB,
};

typedef struct {
  Checkpoint *checkpoint;
  Bundle *bundle;
  int32_t n_shards;
  File **shards; // NULL until the header has been read; each is set on its first use
  Buffer bytes, key;
  Arena scratch;        // for what is needed only during one entry
  Arena arena;          // for what is needed until the last
  NameIndex slice_keys; // to places in `slices`
  LIST(const Tf__BundleEntryProto *) slices;
} Reader;

static File *shard_file(Reader *reader, int32_t id, Error *error) {
  if (id < 0 || id >= reader->n_shards) {
    malformed(error, "it is said to be in shard %d of %d", id, reader->n_shards);
    return NULL;
  }
  if (reader->shards[id]) return reader->shards[id];
  const char *path = arena_printf(&reader->scratch, error, "%s" DATA_STEM_ENDING "-%05d-of-%05d",
                                  reader->bundle->prefix.data, id, reader->n_shards);
  if (path) reader->shards[id] = checkpoint_add_file(reader->checkpoint, path, error);
  return reader->shards[id];
}

// The size of anything but numbers is what is stored, less any checksum among it.
static void count_stored_bytes(Tensor *tensor, const Piece *piece) {
  uint64_t size = piece->size - min_u64(piece->size, piece->encoding.string_gap);
  tensor->bytes = min_u64(add_capped(tensor->bytes, size), INT64_MAX);
}

static bool fill_piece(Reader *reader, Tensor *tensor, Piece *piece,
                       const Tf__BundleEntryProto *entry, Error *error) {
  File *file = shard_file(reader, entry->shard_id, error);
  if (!file) return false;
  if (entry->offset < 0 || entry->size < 0)
    return malformed(error, "its offset or size is negative");
  Extent extent = {.file = file, .offset = (uint64_t)entry->offset, .size = (uint64_t)entry->size};
  piece->size = extent.size;
  piece->crc = entry->crc32c;
  piece->has_crc = true;
  piece->encoding.is_big_endian = reader->bundle->is_big_endian;
  if (tensor->dtype == DTYPE(STRING)) {
    piece->encoding.kind = ENCODING_STRINGS;
    piece->encoding.string_gap = BUNDLE_SUM_BYTES;
    piece->locate = bundle_locate_strings;
  } else if (tensor->dtype == DTYPE(VARIANT)) {
    piece->locate = bundle_locate_variants;
  } else {
    extent.checksum = CHECKSUM_CRC32C;
    extent.expected = crc_unmask(entry->crc32c);
  }
  if (!dtype_is_number(tensor->dtype)) count_stored_bytes(tensor, piece);
  piece->extent = checkpoint_add_extent(reader->checkpoint, extent, error);
  return piece->extent;
}

static bool fill_slice(Reader *reader, Tensor *tensor, Piece *piece,
                       const Tf__BundleEntryProto *whole, Error *error) {
  reader->key.size = 0;
  tf_slice_key(&reader->key, tensor->name, tensor->shape.rank, piece);
  if (!buffer_ok(&reader->key, error)) return false;
  const NameEntry *found = name_index_find(&reader->slice_keys, buffer_text(&reader->key));
  if (!found) return fail(error, FAULT_COVERAGE, "the index has no entry for one of its slices");
  const Tf__BundleEntryProto *entry = reader->slices.items[found->value];
  Numbers dims;
  if (!tf_shape(entry->shape, &dims, error)) return false;
  if (entry->dtype != whole->dtype ||
      !shape_equal(numbers_shape(&dims), piece_shape(tensor, piece)))
    return malformed(error, "a slice's entry has another dtype or shape than the slice");
  piece->is_slice = true;
  return fill_piece(reader, tensor, piece, entry, error);
}

static bool add_pieces(Reader *reader, Tensor *tensor, const Tf__BundleEntryProto *entry,
                       Error *error) {
  if (!dtype_is_number(tensor->dtype)) tensor->bytes = 0;
  if (entry->n_slices == 0) {
    Piece *piece = tensor_add_piece(tensor, NULL, error);
    if (!tensor_has_values(tensor)) tensor->stored_form = "bundle";
    return piece && fill_piece(reader, tensor, piece, entry, error);
  }
  tensor->pieces = NEW(&reader->checkpoint->arena, Piece, entry->n_slices, error);
  if (!tensor->pieces) return false;
  for (size_t i = 0; i < entry->n_slices; i++) {
    Piece *piece = &tensor->pieces[i];
    if (!tf_place_piece(tensor, piece, entry->slices[i], error)) return false;
    if (!fill_slice(reader, tensor, piece, entry, error)) return false;
    tensor->n_pieces++;
  }
  return true;
}

static int compare_with_name(const void *name, const void *tensor) {
  return text_compare(*(const Text *)name, (*(Tensor *const *)tensor)->name);
}

// See VALUE_KEY_ENDING. TensorFlow itself never gives two tensors the same bytes, unless they have
// none. The original's key sorts first, so it is there already.
static bool is_alias(const Checkpoint *checkpoint, const Tensor *tensor) {
  Text name = tensor->name;
  if (checkpoint->n_shards != 1 || !text_drop(&name, VALUE_KEY_ENDING)) return false;
  Tensor *const *found = bsearch(&name, checkpoint->tensors.items, checkpoint->tensors.count,
                                 sizeof(Tensor *), compare_with_name);
  if (!found) return false;
  const Tensor *original = *found;
  if (original->n_pieces != 1 || !dtype_equal(original->dtype, tensor->dtype)) return false;
  if (!shape_equal(original->shape, tensor->shape)) return false;
  const Piece *first = original->pieces, *second = tensor->pieces;
  if (first->extent->offset != second->extent->offset) return false;
  return first->size == second->size && first->crc == second->crc;
}

static bool read_tensor(Reader *reader, Text name, Text bytes, Error *error) {
  Checkpoint *checkpoint = reader->checkpoint;
  if (reader->scratch.size > SCRATCH_BYTES) arena_free(&reader->scratch);
  const Tf__BundleEntryProto *entry =
      message_unpack(bytes, &tf__bundle_entry_proto__descriptor, &reader->scratch, error);
  if (!entry) return false;
  Tensor *tensor = tf_add_tensor(checkpoint, name, entry->dtype, entry->shape, error);
  if (!tensor) return false;
  if (!add_pieces(reader, tensor, entry, error)) return tensor_lose_pieces(tensor, error);
  if (entry->n_slices == 0 && is_alias(checkpoint, tensor))
    checkpoint_keep_tensors(checkpoint, checkpoint->tensors.count - 1);
  return true;
}

static bool read_slice(Reader *reader, Text key, Text bytes, Error *error) {
  Arena *arena = &reader->arena;
  const Tf__BundleEntryProto *entry =
      message_unpack(bytes, &tf__bundle_entry_proto__descriptor, arena, error);
  if (!entry || !arena_text(arena, key, &key, error)) return false;
  if (!name_index_add(&reader->slice_keys, arena, key, reader->slices.count, error)) return false;
  return APPEND(arena, reader->slices, entry, error);
}

static bool read_header(Reader *reader, Text key, Text bytes, Error *error) {
  if (key.size) return malformed(error, "its index has no header");
  if (bytes.size == 0 || bytes.data[0] != BUNDLE_HEADER_FIRST_TAG)
    return malformed(error, "it is not the index of a V2 checkpoint");
  const Tf__BundleHeaderProto *header =
      message_unpack(bytes, &tf__bundle_header_proto__descriptor, &reader->scratch, error);
  if (!header) return false;
  Bundle *bundle = reader->bundle;
  if (header->version) bundle->versions = *header->version;
  bundle->is_big_endian = header->endianness == BIG_ENDIAN_CODE;
  bool has_unknown_order = header->endianness && !bundle->is_big_endian;
  if (bundle->versions.min_consumer > FORMAT_VERSION || has_unknown_order)
    return fail(error, FAULT_UNSUPPORTED,
                "it is in a newer version of the V2 format than can be read");
  if (header->num_shards < 0 || header->num_shards > MAX_SHARDS)
    return fail(error, FAULT_LIMIT, "it claims %d shards; the limit is %d", header->num_shards,
                MAX_SHARDS);
  reader->n_shards = header->num_shards;
  reader->checkpoint->n_shards = (uint64_t)header->num_shards;
  reader->shards = NEW(&reader->arena, File *, (size_t)header->num_shards, error);
  return reader->shards;
}

static bool read_entry(void *context, Text key, Stream *value, Error *error) {
  Reader *reader = context;
  if (stream_left(value) > LARGEST_ENTRY_BYTES)
    return fail(error, FAULT_LIMIT, "an index entry is over the limit of 32 MiB");
  reader->bytes.size = 0;
  if (!stream_append(value, stream_left(value), &reader->bytes, error)) return false;
  Text bytes = buffer_text(&reader->bytes);
  if (!reader->shards) return read_header(reader, key, bytes, error);
  bool is_slice = key.size == 0 || key.data[0] == '\0';
  return is_slice ? read_slice(reader, key, bytes, error) : read_tensor(reader, key, bytes, error);
}

static bool read_index(Reader *reader, File *index, Error *error) {
  Arena *arena = &reader->checkpoint->arena;
  Text prefix = text_of(index->path);
  text_drop(&prefix, INDEX_ENDING);
  if (!arena_text(arena, prefix, &reader->bundle->prefix, error)) return false;
  Probe probe;
  SortedTable table;
  if (!probe_file(&probe, index, error) || !table_open(&table, index, arena, error)) return false;
  for (size_t i = 0; i < table.blocks.count; i++)
    if (!table_scan(&table, &table.blocks.items[i], true, read_entry, reader, error)) return false;
  if (!reader->shards) return malformed(error, "its index has no header");
  // A shard that holds nothing is one of the checkpoint's files all the same.
  for (int32_t id = 0; id < reader->n_shards; id++)
    if (!shard_file(reader, id, error)) return false;
  return true;
}

bool bundle_open(Checkpoint *checkpoint, File *index, Bundle *bundle, Error *error) {
  Reader reader = {.checkpoint = checkpoint,
                   .bundle = bundle,
                   .scratch = message_arena(),
                   .arena = message_arena()};
  bool ok = read_index(&reader, index, error);
  extent_release_all(index);
  arena_free(&reader.scratch);
  arena_free(&reader.arena);
  buffer_free(&reader.bytes);
  buffer_free(&reader.key);
  if (!ok && !error->blamed) error_wrap(error, "%s", index->path);
  return ok;
}
