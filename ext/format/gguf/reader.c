// GGUF's tensors. Their descriptions follow the header, and their data follows the last
// description, at the file's alignment.
//
//   description: a string (the name), u32 rank, u64 dimensions (the fastest first), u32 type,
//                u64 offset from the start of the data
#include <stdlib.h>

#include "container/range.h"
#include "format/gguf/header.h"

enum { FIRST_SHARD = 1 };

// By the number of the type in the file.
static const Dtype *const types[] = {
    [0] = DTYPE(FLOAT32),   [1] = DTYPE(FLOAT16), [2] = DTYPE(Q4_0),     [3] = DTYPE(Q4_1),
    [6] = DTYPE(Q5_0),      [7] = DTYPE(Q5_1),    [8] = DTYPE(Q8_0),     [9] = DTYPE(Q8_1),
    [10] = DTYPE(Q2_K),     [11] = DTYPE(Q3_K),   [12] = DTYPE(Q4_K),    [13] = DTYPE(Q5_K),
    [14] = DTYPE(Q6_K),     [15] = DTYPE(Q8_K),   [16] = DTYPE(IQ2_XXS), [17] = DTYPE(IQ2_XS),
    [18] = DTYPE(IQ3_XXS),  [19] = DTYPE(IQ1_S),  [20] = DTYPE(IQ4_NL),  [21] = DTYPE(IQ3_S),
    [22] = DTYPE(IQ2_S),    [23] = DTYPE(IQ4_XS), [24] = DTYPE(INT8),    [25] = DTYPE(INT16),
    [26] = DTYPE(INT32),    [27] = DTYPE(INT64),  [28] = DTYPE(FLOAT64), [29] = DTYPE(IQ1_M),
    [30] = DTYPE(BFLOAT16), [34] = DTYPE(TQ1_0),  [35] = DTYPE(TQ2_0),   [39] = DTYPE(MXFP4),
    [40] = DTYPE(NVFP4),    [41] = DTYPE(Q1_0),   [42] = DTYPE(Q2_0),
};

typedef struct {
  Tensor *tensor;
  uint64_t offset; // from the start of the data
} Description;

typedef struct {
  Checkpoint *checkpoint;
  Arena scratch;
  NameIndex names;               // in all the files so far
  uint64_t n_splits, n_promised; // the most files, and tensors, that any of them claims for the set

  // Of the file that is being read.
  GgufHeader header;
  LIST(Description) descriptions;
  Buffer name;
} Reader;

static bool read_dims(GgufHeader *header, Numbers *dims, Error *error) {
  uint64_t rank;
  if (!gguf_number(header, 4, &rank, error) || !rank_allowed(rank, error)) return false;
  dims->count = (int)rank;
  for (int axis = dims->count - 1; axis >= 0; axis--) {
    uint64_t size;
    if (!gguf_number(header, 8, &size, error)) return false;
    dims->items[axis] = (int64_t)size;
  }
  return true;
}

static const Dtype *dtype_of(Arena *arena, uint64_t type, Error *error) {
  if (type < COUNT(types) && types[type]) return types[type];
  return dtype_unknown_number(arena, (int64_t)type, error);
}

static bool read_description(Reader *reader, Error *error) {
  GgufHeader *header = &reader->header;
  Numbers dims;
  uint64_t type, offset;
  if (!gguf_name(header, &reader->name, error) || !read_dims(header, &dims, error)) return false;
  if (!gguf_number(header, 4, &type, error) || !gguf_number(header, 8, &offset, error))
    return false;
  const Dtype *dtype = dtype_of(&reader->checkpoint->arena, type, error);
  if (!dtype) return false;
  Tensor *tensor = checkpoint_add_tensor(reader->checkpoint, buffer_text(&reader->name), dtype,
                                         numbers_shape(&dims), error);
  if (!tensor) return false;
  if (name_index_find(&reader->names, tensor->name))
    return malformed(error, "the tensor '%s' is declared more than once", shown(tensor->name).text);
  if (!name_index_add(&reader->names, &reader->scratch, tensor->name, 0, error)) return false;
  if (header->is_big_endian && dtype->kind == KIND_BLOCK && !dtype->n_halves) {
    error_set(error, FAULT_UNSUPPORTED, "no byte order is defined for %s in a big-endian file",
              dtype->name);
    if (!tensor_defer(tensor, error)) return false;
  }
  Description description = {tensor, offset};
  return APPEND(&reader->scratch, reader->descriptions, description, error);
}

static int compare_offsets(const void *first, const void *second) {
  const Description *a = first, *b = second;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return (a->tensor->elements > b->tensor->elements) - (a->tensor->elements < b->tensor->elements);
}

// `offset` and `next`, where the next tensor starts, count from the start of the range.
static bool place_tensor(const GgufHeader *header, Description description, uint64_t offset,
                         uint64_t next, Error *error) {
  const Extent *range = header->stream.extent;
  Tensor *tensor = description.tensor;
  uint64_t size = tensor->bytes;
  // A type that we don't know has no size either, so it reaches as far as the next tensor.
  if (!tensor_has_values(tensor)) size = min_u64(next, max_u64(range->size, offset)) - offset;
  Extent part = range_part(range, offset, size);
  Piece *piece = tensor_add_range(tensor, part.file, part.offset, part.size, error);
  if (!piece) return false;
  piece->encoding.is_big_endian = header->is_big_endian;

  if (description.offset % header->alignment)
    error_set(error, FAULT_MALFORMED, "its offset is not aligned");
  else if (!range_fits(offset, size, next))
    error_set(error, FAULT_MALFORMED, "its bytes overlap those of the next tensor");
  else if (range_confines(range, offset, size, error))
    return true;
  return tensor_defer(tensor, error);
}

static uint64_t aligned(const GgufHeader *header, uint64_t offset) {
  return multiply_capped(divide_up(offset, header->alignment), header->alignment);
}

// The last tensor may be padded to the alignment, as the others are.
static bool check_tail(const Reader *reader, uint64_t end, Error *error) {
  const Extent *range = reader->header.stream.extent;
  if (end >= range->size || aligned(&reader->header, end) >= range->size) return true;
  return checkpoint_note_unused(reader->checkpoint, range, end, range->size, error);
}

static bool place_tensors(Reader *reader, Error *error) {
  const GgufHeader *header = &reader->header;
  Description *descriptions = reader->descriptions.items;
  size_t count = reader->descriptions.count;
  if (count > 0) qsort(descriptions, count, sizeof *descriptions, compare_offsets);
  uint64_t data_start = aligned(header, header->stream.at), end = data_start;
  for (size_t i = 0; i < count; i++) {
    uint64_t offset = add_capped(data_start, descriptions[i].offset);
    uint64_t next = i + 1 < count ? add_capped(data_start, descriptions[i + 1].offset) : UINT64_MAX;
    if (!place_tensor(header, descriptions[i], offset, next, error)) return false;
    end = max_u64(end, add_capped(offset, descriptions[i].tensor->pieces->size));
  }
  return check_tail(reader, end, error);
}

static bool read_range(Reader *reader, Extent *range, Error *error) {
  size_t n_before = reader->checkpoint->tensors.count;
  reader->descriptions.count = 0;
  RangeHead head;
  bool ok =
      range_read_head(range, &head, error) && gguf_read_header(&reader->header, range, NULL, error);
  for (uint64_t i = 0; ok && i < reader->header.n_tensors; i++)
    ok = read_description(reader, error);
  reader->n_splits = max_u64(reader->n_splits, reader->header.n_splits);
  reader->n_promised = max_u64(reader->n_promised, reader->header.n_split_tensors);
  if (ok) return place_tensors(reader, error);
  checkpoint_keep_tensors(reader->checkpoint, n_before);
  return false;
}

static bool read_shard(void *reader, File *file, Error *error) {
  Extent range = whole_file(file);
  return read_range(reader, &range, error);
}

static bool check_split(const Reader *reader, Error *error) {
  Checkpoint *checkpoint = reader->checkpoint;
  if (reader->n_splits <= 1 || reader->n_promised == checkpoint->tensors.count) return true;
  // A shard that could not be listed has been reported already.
  if (!checkpoint_is_whole(checkpoint, error)) return true;
  // A lone part can be looked at; a set that doesn't add up can't be trusted.
  bool is_set = checkpoint->n_shards > 1;
  error_set(error, is_set ? FAULT_INDEX_MISMATCH : FAULT_MISSING_SHARD,
            "its header promises %" PRIu64 " tensors in %" PRIu64
            " files named NAME-00001-of-%05" PRIu64 ".gguf and so on, but %zu were found",
            reader->n_promised, reader->n_splits, reader->n_splits, checkpoint->tensors.count);
  return checkpoint_defer(checkpoint, (Text){0}, is_set, error);
}

static bool read_all(Reader *reader, Extent *range, Error *error) {
  bool may_have_siblings = range_path(range).data != NULL;
  if (!may_have_siblings) return read_range(reader, range, error);
  Text stem;
  return checkpoint_each_shard(reader->checkpoint, range->file, &stem, FIRST_SHARD, ".gguf",
                               read_shard, reader, error);
}

static bool open_gguf(Checkpoint *checkpoint, Extent *range, Error *error) {
  if (!range_accept(range, error)) return false;
  checkpoint->state = range; // whose pairs are the metadata
  Reader reader = {.checkpoint = checkpoint};
  bool ok = read_all(&reader, range, error) && check_split(&reader, error);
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
  location->path = arena_printf(finder->arena, error, "%.*s-00001-of-%05" PRIu64 ".gguf",
                                (int)stem.size, stem.data, count);
  location->name = location->path;
  return location->path != NULL;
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
