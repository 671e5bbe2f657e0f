#include "format/tensorflow/v2.h"

#include <stdlib.h>

#include "container/sorted_table.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/trackable.h"

enum { STRING_CHECKSUM_BYTES = 4, LARGEST_ENTRY_BYTES = 32 * MIB };

typedef struct {
  Checkpoint *checkpoint;
  Bundle *bundle;
  File **shards; // each from its first use
  Buffer bytes, key;
  Arena scratch; // for one block
  // The slices' keys sort before all names, so their entries are at hand when their tensor comes.
  Arena slice_arena;
  NameIndex slice_keys;
  LIST(const Tf__BundleEntryProto *) slices;
} Reader;

static File *shard_file(Reader *reader, int32_t id, Error *error) {
  int32_t count = reader->bundle->header.num_shards;
  if (id < 0 || id >= count)
    return malformed(error, "it is said to be in shard %d of %d", id, count), NULL;
  if (!reader->shards[id]) {
    const char *path = arena_printf(&reader->scratch, error, "%s" DATA_STEM_ENDING "-%05d-of-%05d",
                                    reader->bundle->prefix.data, id, count);
    if (path) reader->shards[id] = checkpoint_add_file(reader->checkpoint, path, error);
  }
  return reader->shards[id];
}

static bool fill_piece(Reader *reader, Tensor *tensor, Piece *piece,
                       const Tf__BundleEntryProto *entry, Error *error) {
  Extent extent = {.file = shard_file(reader, entry->shard_id, error),
                   .offset = (uint64_t)entry->offset,
                   .size = (uint64_t)entry->size};
  if (!extent.file) return false;
  if (entry->offset < 0 || entry->size < 0)
    return malformed(error, "its offset or size is negative");
  piece->size = extent.size;
  piece->crc = entry->crc32c;
  piece->has_crc = true;
  piece->encoding.is_big_endian = reader->bundle->header.endianness == 1;
  if (tensor->dtype == DTYPE(STRING)) {
    piece->encoding.kind = ENCODING_STRINGS;
    piece->encoding.string_gap = STRING_CHECKSUM_BYTES;
    piece->locate = bundle_locate_strings;
  } else if (tensor->dtype == DTYPE(VARIANT)) {
    piece->locate = bundle_locate_variants;
  } else {
    extent.checksum = CHECKSUM_CRC32C;
    extent.expected = crc_unmask(entry->crc32c);
  }
  if (!dtype_is_number(tensor->dtype))
    tensor->bytes = min_u64(
        add_capped(tensor->bytes, extent.size - min_u64(extent.size, piece->encoding.string_gap)),
        INT64_MAX);
  return (piece->extent = checkpoint_add_extent(reader->checkpoint, extent, error));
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
  return fill_piece(reader, tensor, piece, entry, error);
}

static bool add_pieces(Reader *reader, Tensor *tensor, const Tf__BundleEntryProto *entry,
                       Error *error) {
  if (!dtype_is_number(tensor->dtype)) tensor->bytes = 0;
  if (entry->n_slices == 0)
    return tensor_add_piece(tensor, NULL, error) &&
           fill_piece(reader, tensor, tensor->pieces, entry, error);
  if (!(tensor->pieces = NEW(&reader->checkpoint->arena, Piece, entry->n_slices, error)))
    return false;
  for (; tensor->n_pieces < entry->n_slices; tensor->n_pieces++) {
    Piece *piece = &tensor->pieces[tensor->n_pieces];
    if (!tf_place_piece(tensor, piece, entry->slices[tensor->n_pieces], error) ||
        !fill_slice(reader, tensor, piece, entry, error))
      return false;
  }
  return true;
}

static bool read_header(Reader *reader, Text bytes, Error *error) {
  if (!text_starts(bytes, "\x08"))
    return malformed(error, "it is not the index of a V2 checkpoint");
  const Tf__BundleHeaderProto *header =
      message_unpack(bytes, &tf__bundle_header_proto__descriptor, &reader->scratch, error);
  if (!header) return false;
  Bundle *bundle = reader->bundle;
  bundle->header = *header;
  if (header->version) bundle->versions = *header->version;
  if (bundle->versions.min_consumer > 1 || (header->endianness & ~1))
    return fail(error, FAULT_UNSUPPORTED,
                "it is in a newer version of the V2 format than can be read");
  if (header->num_shards < 0 || header->num_shards > MAX_SHARDS)
    return fail(error, FAULT_LIMIT, "it claims %d shards; the limit is %d", header->num_shards,
                MAX_SHARDS);
  reader->checkpoint->n_shards = (uint64_t)header->num_shards;
  return (reader->shards = NEW(&reader->slice_arena, File *, (size_t)header->num_shards, error));
}

static int compare_with_name(const void *name, const void *tensor) {
  return text_compare(*(const Text *)name, (*(Tensor *const *)tensor)->name);
}

// TensorFlow itself never gives two entries the same bytes. The original's key sorts first.
static bool is_alias(const Reader *reader, Text key, const Tf__BundleEntryProto *entry) {
  const Checkpoint *checkpoint = reader->checkpoint;
  if (!checkpoint->tensors.count || checkpoint->n_shards != 1 || entry->n_slices ||
      !text_drop(&key, VALUE_KEY_ENDING))
    return false;
  Tensor *const *found = bsearch(&key, checkpoint->tensors.items, checkpoint->tensors.count,
                                 sizeof(Tensor *), compare_with_name);
  const Piece *piece = found && (*found)->n_pieces == 1 ? (*found)->pieces : NULL;
  return piece && piece->extent->offset == (uint64_t)entry->offset &&
         piece->size == (uint64_t)entry->size && piece->crc == entry->crc32c;
}

static bool read_entry(void *context, Text key, Stream *value, Error *error) {
  Reader *reader = context;
  reader->bytes.size = 0;
  if (stream_left(value) > LARGEST_ENTRY_BYTES)
    return fail(error, FAULT_LIMIT, "an index entry is over the limit of 32 MiB");
  if (!stream_append(value, stream_left(value), &reader->bytes, error)) return false;
  if (!reader->shards)
    return key.size == 0 ? read_header(reader, buffer_text(&reader->bytes), error)
                         : malformed(error, "its index has no header");

  bool is_slice = key.size == 0 || key.data[0] == '\0';
  Arena *arena = is_slice ? &reader->slice_arena : &reader->scratch;
  const Tf__BundleEntryProto *entry = message_unpack(
      buffer_text(&reader->bytes), &tf__bundle_entry_proto__descriptor, arena, error);
  if (!entry) return false;
  if (is_slice)
    return arena_text(arena, key, &key, error) &&
           name_index_add(&reader->slice_keys, arena, key, reader->slices.count, error) &&
           APPEND(arena, reader->slices, entry, error);
  if (is_alias(reader, key, entry)) return true;
  Tensor *tensor = tf_add_tensor(reader->checkpoint, key, entry->dtype, entry->shape, error);
  return tensor && (add_pieces(reader, tensor, entry, error) || tensor_lose_pieces(tensor, error));
}

bool bundle_open(Checkpoint *checkpoint, File *index, Bundle *bundle, Error *error) {
  Text prefix = text_of(index->path);
  text_drop(&prefix, INDEX_ENDING);
  Reader reader = {.checkpoint = checkpoint,
                   .bundle = bundle,
                   .scratch = message_arena(),
                   .slice_arena = message_arena()};
  Probe probe;
  SortedTable table;
  bool ok = arena_text(&checkpoint->arena, prefix, &bundle->prefix, error) &&
            probe_file(&probe, index, error) &&
            table_open(&table, index, &checkpoint->arena, error);
  for (size_t i = 0; ok && i < table.blocks.count; i++) {
    ok = table_scan(&table, &table.blocks.items[i], true, read_entry, &reader, error);
    arena_free(&reader.scratch);
  }
  ok = ok && (reader.shards || malformed(error, "its index has no header"));
  // A shard that holds nothing is one of the checkpoint's files all the same.
  for (int32_t id = 0; ok && id < bundle->header.num_shards; id++)
    ok = shard_file(&reader, id, error);
  arena_free(&reader.scratch);
  extent_release_all(index);
  arena_free(&reader.slice_arena);
  buffer_free(&reader.bytes);
  buffer_free(&reader.key);
  return ok || (!error->blamed && fail_within(error, "%s", index->path));
}

bool bundle_drop_ending(Text *path) {
  Text stem = *path;
  uint64_t n_shards;
  if (path_drop_shard(&stem, &n_shards) && text_drop(&stem, DATA_STEM_ENDING)) {
    *path = stem;
    return true;
  }
  return text_drop(path, INDEX_ENDING) || text_drop(path, META_ENDING);
}

static bool has_index(Finder *finder, Text prefix) {
  return snapshot_kind(finder->snapshot, prefix, INDEX_ENDING) != PATH_ABSENT;
}

static bool claim_prefix(Finder *finder, Text prefix, Location *location, Error *error) {
  const char *index = path_with(finder->arena, prefix, INDEX_ENDING, error);
  if (!index) return false;
  // As a source, such a prefix would mean a folder.
  bool is_ambiguous =
      snapshot_kind(finder->snapshot, prefix, "") == PATH_FOLDER || path_base(prefix).size == 0;
  const char *name = is_ambiguous ? index : path_with(finder->arena, prefix, "", error);
  *location = (Location){name, index, &tf_v2_format};
  return name;
}

// Data shards with no index are claimed too, for the sake of the error that it is missing.
static bool claim_orphans(Finder *finder, Text prefix, Location *location, Error *error) {
  const char *stem = path_with(finder->arena, prefix, DATA_STEM_ENDING, error);
  Strings shards = {0};
  if (!stem ||
      !snapshot_list_shards(finder->snapshot, text_of(stem), finder->arena, &shards, error))
    return false;
  return shards.count == 0 || claim_prefix(finder, prefix, location, error);
}

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  if (has_index(finder, path)) return claim_prefix(finder, path, location, error);
  Text prefix = path;
  if (snapshot_kind(finder->snapshot, path, "") != PATH_ABSENT) {
    if (!bundle_drop_ending(&prefix)) return true;
    if (has_index(finder, prefix)) return claim_prefix(finder, prefix, location, error);
  }
  bool is_graph_of_v1 =
      text_ends(path, META_ENDING) && snapshot_kind(finder->snapshot, prefix, "") == PATH_FILE;
  return is_graph_of_v1 || claim_orphans(finder, prefix, location, error);
}

// TensorFlow saves by way of PREFIX_temp, PREFIX_temp_HEX, FILE.tmpHEX and FILE.tempstateNUMBER.
static bool is_unfinished(Snapshot *snapshot, const char *path) {
  enum { SHORTEST_SERIAL = 16 };
  Text name = path_base(text_of(path));
  if (text_contains(name, ".tempstate")) return true;
  Text stem = name;
  while (stem.size && hex_value(stem.data[stem.size - 1]) >= 0) stem.size--;
  if (name.size - stem.size >= SHORTEST_SERIAL)
    return text_ends(stem, "_temp_") || text_ends(stem, ".tmp");

  // A user may well name a folder so, and then its content tells.
  if (!text_ends(name, "_temp")) return false;
  Strings names;
  Error ignored;
  if (!snapshot_list(snapshot, text_of(path), &names, &ignored)) return false;
  return names.count == 0 || text_starts(text_of(names.items[0]), "part-");
}

static bool open_bundle(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Bundle *bundle = NEW(&checkpoint->arena, Bundle, 1, error);
  if (!bundle) return false;
  checkpoint->state = bundle;
  return bundle_open(checkpoint, whole->file, bundle, error);
}

static bool add_variables(Checkpoint *checkpoint, Error *error) {
  const Bundle *bundle = checkpoint->state;
  return tf_add_variables(checkpoint, bundle->prefix, error);
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Bundle *bundle = checkpoint->state;
  return tf_put_versions(object, &bundle->versions, error) &&
         json_put(object, "byte_order",
                  json_string(text_of(bundle->header.endianness ? "big" : "little")), error);
}

const Format tf_v2_format = {
    .name = "tf-v2",
    .sums_are_in_index = true,
    .claim = claim,
    .is_unfinished = is_unfinished,
    .prefix = &(const PrefixNaming){INDEX_ENDING, bundle_drop_ending},
    .open = open_bundle,
    .add_variables = add_variables,
    .add_metadata = add_metadata,
    .writer = &tf_v2_writer,
};
