// GGUF's tensors. Each has a name, a rank, dimensions (the fastest first), a type, and an offset
// from the start of the data, which follows the last description at the file's alignment.
#include <stdlib.h>

#include "format/gguf/header.h"

static const Dtype *const types[] = {
    [0] = DTYPE(FLOAT32),   [1] = DTYPE(FLOAT16), [2] = DTYPE(Q4_0),     [3] = DTYPE(Q4_1),
    [6] = DTYPE(Q5_0),      [7] = DTYPE(Q5_1),    [8] = DTYPE(Q8_0),     [9] = DTYPE(Q8_1),
    [10] = DTYPE(Q2_K),     [11] = DTYPE(Q3_K),   [12] = DTYPE(Q4_K),    [13] = DTYPE(Q5_K),
    [14] = DTYPE(Q6_K),     [15] = DTYPE(Q8_K),   [16] = DTYPE(IQ2_XXS), [17] = DTYPE(IQ2_XS),
    [18] = DTYPE(IQ3_XXS),  [19] = DTYPE(IQ1_S),  [20] = DTYPE(IQ4_NL),  [21] = DTYPE(IQ3_S),
    [22] = DTYPE(IQ2_S),    [23] = DTYPE(IQ4_XS), [24] = DTYPE(INT8),    [25] = DTYPE(INT16),
    [26] = DTYPE(INT32),    [27] = DTYPE(INT64),  [28] = DTYPE(FLOAT64), [29] = DTYPE(IQ1_M),
    [30] = DTYPE(BFLOAT16), [34] = DTYPE(TQ1_0),  [35] = DTYPE(TQ2_0),   [39] = DTYPE(MXFP4),
    [40] = DTYPE(NVFP4),
};

typedef struct {
  Checkpoint *checkpoint;
  Arena scratch;
  NameIndex names;
  Buffer name;
  GgufHeader header;
  uint64_t n_splits, n_promised;
} Reader;

static bool read_dims(GgufHeader *header, Numbers *dims, Error *error) {
  uint64_t rank, size;
  if (!gguf_number(header, 4, &rank, error) || !rank_allowed(rank, error)) return false;
  dims->count = (int)rank;
  while (rank--) {
    if (!gguf_number(header, 8, &size, error)) return false;
    dims->items[rank] = (int64_t)size;
  }
  return true;
}

static bool read_description(Reader *reader, Error *error) {
  GgufHeader *header = &reader->header;
  Numbers dims;
  uint64_t type, offset;
  if (!gguf_name(header, &reader->name, error) || !read_dims(header, &dims, error) ||
      !gguf_number(header, 4, &type, error) || !gguf_number(header, 8, &offset, error))
    return false;
  const Dtype *dtype = type < COUNT(types) && types[type]
                           ? types[type]
                           : dtype_unknown_number(&reader->checkpoint->arena, (int64_t)type, error);
  Tensor *tensor = dtype ? checkpoint_add_tensor(reader->checkpoint, buffer_text(&reader->name),
                                                 dtype, numbers_shape(&dims), error)
                         : NULL;
  if (!tensor || !tensor_add_range(tensor, header->whole.file, offset,
                                   tensor_has_values(tensor) ? tensor->bytes : 0, error))
    return false;
  tensor->pieces->encoding.is_big_endian = header->is_big_endian;
  if (name_index_find(&reader->names, tensor->name))
    return malformed(error, "the tensor '%s' is declared more than once", shown(tensor->name).text);
  if (header->is_big_endian && dtype->kind == KIND_BLOCK && !dtype->n_halves) {
    error_set(error, FAULT_UNSUPPORTED, "no byte order is defined for %s in a big-endian file",
              dtype->name);
    if (!tensor_defer(tensor, error)) return false;
  }
  return name_index_add(&reader->names, &reader->scratch, tensor->name, 0, error);
}

static Extent *extent_of(const Tensor *tensor) { return tensor->pieces->extent; }

static int compare_offsets(const void *first, const void *second) {
  const Tensor *a = *(Tensor *const *)first, *b = *(Tensor *const *)second;
  if (extent_of(a)->offset != extent_of(b)->offset)
    return extent_of(a)->offset < extent_of(b)->offset ? -1 : 1;
  return (a->elements > b->elements) - (a->elements < b->elements);
}

// A type that we don't know has no size either, so it reaches as far as the next tensor.
static bool place_tensors(Reader *reader, size_t first, Error *error) {
  const GgufHeader *header = &reader->header;
  size_t count = reader->checkpoint->tensors.count - first;
  if (count == 0) return true;
  Tensor **tensors = arena_copy(&reader->scratch, reader->checkpoint->tensors.items + first,
                                count * sizeof(Tensor *), error);
  if (!tensors) return false;
  qsort(tensors, count, sizeof(Tensor *), compare_offsets);
  uint64_t start = divide_up(header->stream.at, header->alignment) * header->alignment,
           next = UINT64_MAX;
  while (count--) {
    Tensor *tensor = tensors[count];
    Extent *extent = extent_of(tensor);
    bool is_aligned = extent->offset % header->alignment == 0;
    extent->offset = add_capped(extent->offset, start);
    if (!tensor_has_values(tensor))
      extent->size = tensor->pieces->size =
          min_u64(next, max_u64(header->whole.size, extent->offset)) - extent->offset;
    if (!is_aligned || !range_fits(extent->offset, extent->size, next)) {
      error_set(error, FAULT_MALFORMED,
                is_aligned ? "its bytes overlap those of the next tensor"
                           : "its offset is not aligned");
      if (!tensor_defer(tensor, error)) return false;
    }
    next = extent->offset;
  }
  return true;
}

static bool read_shard(void *context, File *file, Error *error) {
  Reader *reader = context;
  size_t first = reader->checkpoint->tensors.count;
  Probe probe;
  bool ok = probe_file(&probe, file, error) && gguf_read_header(&reader->header, file, NULL, error);
  for (uint64_t i = 0; ok && i < reader->header.n_tensors; i++)
    ok = read_description(reader, error);
  reader->n_splits = max_u64(reader->n_splits, reader->header.n_splits);
  reader->n_promised = max_u64(reader->n_promised, reader->header.n_split_tensors);
  if (!ok) checkpoint_keep_tensors(reader->checkpoint, first);
  return ok && place_tensors(reader, first, error);
}

static bool check_split(const Reader *reader, Error *error) {
  Checkpoint *checkpoint = reader->checkpoint;
  if (checkpoint->flaws.count || reader->n_splits <= 1 ||
      reader->n_promised == checkpoint->tensors.count)
    return true;
  // A lone part can be looked at; a set that doesn't add up can't be trusted.
  bool is_set = checkpoint->n_shards > 1;
  error_set(error, is_set ? FAULT_INDEX_MISMATCH : FAULT_MISSING_SHARD,
            "its header promises %" PRIu64 " tensors in %" PRIu64
            " files named NAME-00001-of-%05" PRIu64 ".gguf and so on, but %zu were found",
            reader->n_promised, reader->n_splits, reader->n_splits, checkpoint->tensors.count);
  return checkpoint_defer(checkpoint, (Text){0}, is_set, error);
}

static bool open_gguf(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  Reader reader = {.checkpoint = checkpoint};
  Text stem;
  checkpoint->state = file;
  bool ok =
      checkpoint_each_shard(checkpoint, file, &stem, 1, ".gguf", read_shard, &reader, error) &&
      check_split(&reader, error);
  arena_free(&reader.scratch);
  buffer_free(&reader.name);
  return ok;
}

extern const Format gguf_format;

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  Text stem = path;
  uint64_t count;
  if (!text_drop(&stem, ".gguf") || !path_drop_shard(&stem, &count) ||
      snapshot_kind(finder->snapshot, path, "") == PATH_ABSENT)
    return true;
  location->format = &gguf_format;
  return (location->name = location->path =
              arena_printf(finder->arena, error, "%.*s-00001-of-%05" PRIu64 ".gguf", (int)stem.size,
                           stem.data, count));
}

static Match probe(const Probe *probe) {
  return text_starts(probe->head, GGUF_MAGIC) ? MATCH_CERTAIN : MATCH_NO;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  GgufHeader header;
  return gguf_read_header(&header, checkpoint->state, object, error);
}

const Format gguf_format = {
    .name = "gguf",
    .suffixes = (const char *const[]){".gguf", NULL},
    .claim = claim,
    .probe = probe,
    .open = open_gguf,
    .add_metadata = add_metadata,
};
