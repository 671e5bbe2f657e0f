#include "format/orbax/zarr.h"

#include "format/orbax/zarr_spec.h"
#include "model/grid.h"

#define VERSION_2_ENDING "/.zarray"
#define VERSION_3_ENDING "/zarr.json"

enum {
  INDEX_NUMBER_BYTES = 8,
  INDEX_ENTRY_BYTES = 2 * INDEX_NUMBER_BYTES,
  CRC_BYTES = 4,
  BEST_RATIO = 32768, // zstd's, with four bytes for a block of 128 KiB
};

typedef struct {
  KeyStore *store;
  bool may_omit_chunks;
  Arena scratch;
  ZarrSpec spec;
  Grid grid;
} Array;

// Sets the first element of what the key holds. False for a key that zarr would never ask for.
static bool parse_key(const ZarrSpec *spec, Text key, int64_t *start) {
  const char separator[] = {spec->separator, 0};
  if (spec->has_key_prefix && !text_take(&key, "c")) return false;
  if (spec->shape.count == 0) return text_is(key, spec->has_key_prefix ? "" : "0");
  for (int axis = 0; axis < spec->shape.count; axis++) {
    if ((axis > 0 || spec->has_key_prefix) && !text_take(&key, separator)) return false;
    bool is_padded = key.size > 1 && key.data[0] == '0' && is_digit(key.data[1]);
    uint64_t index;
    if (is_padded || !text_take_number(&key, &index)) return false;
    uint64_t first = multiply_capped(index, (uint64_t)spec->key_shape.items[axis]);
    if (first >= (uint64_t)spec->shape.items[axis]) return false;
    start[axis] = (int64_t)first;
  }
  return key.size == 0;
}

static bool add_chunk(Array *array, const int64_t *start, KeyedValue value, Error *error) {
  uint64_t needed = array->grid.chunk_bytes;
  Extent extent = {.file = value.file, .offset = value.offset, .size = value.size};
  // A plain file that was cut short, or that a download has left only a pointer for.
  uint64_t fewest = array->spec.compression ? divide_up(needed, BEST_RATIO) : needed;
  bool is_whole_file = value.offset == 0 && value.size == value.file->size;
  if (is_whole_file && !file_holds(value.file, 0, fewest, error)) return false;
  if (array->spec.compression) {
    if (value.size < fewest)
      return malformed(error, "%" PRIu64 " bytes in '%s' can't hold a chunk of %" PRIu64,
                       value.size, shown(value.key).text, needed);
    extent.compression = (uint8_t)array->spec.compression;
    extent.stored_size = value.size;
    extent.size = needed;
  }
  Extent *kept = checkpoint_add_extent(array->store->checkpoint, extent, error);
  return kept && grid_add_chunk(&array->grid, start, kept, error);
}

// index: for each chunk of the shard, row-major, its offset (8) and size (8), or all ones for both
//        if it is absent; then perhaps a CRC-32C of these
static bool load_index(Array *array, KeyedValue shard, uint64_t n_chunks, Text *index,
                       Error *error) {
  const ZarrSpec *spec = &array->spec;
  uint64_t entry_bytes = n_chunks * INDEX_ENTRY_BYTES;
  KeyedValue part = shard;
  part.size = entry_bytes + (spec->has_index_crc ? CRC_BYTES : 0);
  if (!file_holds(shard.file, shard.offset, shard.size, error)) return false;
  if (part.size > shard.size) {
    fail_truncated(error, part.size, shard.size);
    return fail_within(error, "its shard '%s'", shown(shard.key).text);
  }
  if (!spec->has_leading_index) part.offset += shard.size - part.size;
  if (!store_load(array->store, part, &array->scratch, index, error)) return false;
  if (!spec->has_index_crc) return true;
  uint32_t sum = checksum_extend(CHECKSUM_CRC32C, 0, index->data, entry_bytes);
  return checksums_agree(sum, load_le(index->data + entry_bytes, CRC_BYTES)) ||
         fail(error, FAULT_CHECKSUM, "checksum mismatch in the index of its shard '%s'",
              shown(shard.key).text);
}

// `box` is the shard's elements, some of which may lie past the tensor's edge.
static bool add_shard(Array *array, const Box *box, KeyedValue shard, Error *error) {
  const int64_t *chunk_dims = array->spec.chunk_shape.items;
  Text index;
  if (!load_index(array, shard, box_count_tiles(box, chunk_dims), &index, error)) return false;
  Box chunk;
  box_first_tile(box, chunk_dims, &chunk);
  do {
    uint64_t offset = load_le(index.data, INDEX_NUMBER_BYTES);
    uint64_t size = load_le(index.data + INDEX_NUMBER_BYTES, INDEX_NUMBER_BYTES);
    index = text_from(index, INDEX_ENTRY_BYTES);
    if (offset == UINT64_MAX && size == UINT64_MAX) continue;
    if (!range_fits(offset, size, shard.size))
      return malformed(error, "a chunk lies outside its shard '%s'", shown(shard.key).text);
    KeyedValue value = {shard.key, shard.file, shard.offset + offset, size};
    if (!add_chunk(array, chunk.start, value, error)) return false;
  } while (box_next_tile(box, chunk_dims, NULL, &chunk));
  return true;
}

static bool finish_grid(Array *array, const File *description, Error *error) {
  if (array->may_omit_chunks && array->spec.fills_with_zeros)
    return grid_finish_filled(&array->grid, NULL, description, error);
  if (grid_finish(&array->grid, error)) return true;
  if (error->fault != FAULT_COVERAGE) return false;
  if (array->may_omit_chunks)
    return fail(error, FAULT_UNSUPPORTED, "its fill value is not zero, and so is not read");
  error->fault = FAULT_MISSING_SHARD;
  return false;
}

// `prefix` is the tensor's name and a slash.
static bool add_chunks(Array *array, Tensor *tensor, Text prefix, const File *description,
                       Error *error) {
  const ZarrSpec *spec = &array->spec;
  if (spec->unread) return fail(error, FAULT_UNSUPPORTED, "its %s is not read", spec->unread);
  Encoding encoding = {.is_big_endian = spec->is_big_endian};
  if (!grid_init(&array->grid, tensor, spec->chunk_shape.items, encoding, error)) return false;
  KeyedValues values = store_below(array->store, prefix);
  Box box;
  box_of_shape(numbers_shape(&spec->key_shape), &box);
  for (size_t i = 0; i < values.count; i++) {
    KeyedValue value = values.items[i];
    if (!parse_key(spec, text_from(value.key, prefix.size), box.start)) continue;
    bool ok = spec->is_sharded ? add_shard(array, &box, value, error)
                               : add_chunk(array, box.start, value, error);
    if (!ok) return false;
  }
  return finish_grid(array, description, error);
}

static bool read_spec(Array *array, KeyedValue value, Error *error) {
  Text text;
  if (!store_load(array->store, value, &array->scratch, &text, error)) return false;
  const Json *json =
      refuse_placeholder(text, error) ? json_parse(text, &array->scratch, error) : NULL;
  Arena *arena = &array->store->checkpoint->arena;
  bool is_version_2 = text_ends(value.key, VERSION_2_ENDING);
  bool ok = json && (is_version_2 ? zarr2_parse : zarr3_parse)(json, arena, &array->spec, error);
  return ok || fail_within(error, "its %s", path_base(value.key).data);
}

static bool add_array(Array *array, Text name, KeyedValue description, Error *error) {
  Checkpoint *checkpoint = array->store->checkpoint;
  if (!read_spec(array, description, error)) return checkpoint_defer(checkpoint, name, true, error);
  Shape shape = numbers_shape(&array->spec.shape);
  Tensor *tensor = checkpoint_add_tensor(checkpoint, name, array->spec.dtype, shape, error);
  if (!tensor) return false;
  Text prefix = text_head(description.key, name.size + 1);
  return add_chunks(array, tensor, prefix, description.file, error) ||
         tensor_lose_pieces(tensor, error);
}

static bool drop_description_ending(Text *key) {
  return text_drop(key, VERSION_2_ENDING) || text_drop(key, VERSION_3_ENDING);
}

// Each may be a file of its own, which a store can fetch beside the others.
static void expect_descriptions(const KeyStore *store) {
  for (size_t i = 0; i < store->values.count; i++) {
    KeyedValue value = store->values.items[i];
    if (drop_description_ending(&value.key) && file_is_regular(value.file))
      file_expect(value.file, value.offset, value.size);
  }
}

bool zarr_add_arrays(KeyStore *store, bool may_omit_chunks, Error *error) {
  expect_descriptions(store);
  for (size_t i = 0; i < store->values.count; i++) {
    KeyedValue value = store->values.items[i];
    Text name = value.key;
    if (!drop_description_ending(&name)) continue;
    Array array = {.store = store, .may_omit_chunks = may_omit_chunks};
    bool ok = add_array(&array, name, value, error);
    arena_free(&array.scratch);
    if (!ok) return false;
  }
  return true;
}

bool zarr_has_array(const KeyStore *store, Text name, bool *has_array, Error *error) {
  static const char *const endings[] = {VERSION_2_ENDING, VERSION_3_ENDING};
  *has_array = false;
  for (size_t i = 0; i < COUNT(endings) && store->values.count && !*has_array; i++) {
    Text key = {path_with(store->scratch, name, endings[i], error), name.size + strlen(endings[i])};
    if (!key.data) return false;
    KeyedValues values = store_below(store, key);
    *has_array = values.count && text_equal(values.items[0].key, key);
  }
  return true;
}
