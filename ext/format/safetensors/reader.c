#include <stdlib.h>

#include "format/safetensors/types.h"
#include "io/stream.h"

static const struct {
  const char *code;
  DtypeId dtype;
} types[] = {
    {"F32", FLOAT32},
    {"BF16", BFLOAT16},
    {"F16", FLOAT16},
    {"F64", FLOAT64},
    {"I64", INT64},
    {"I32", INT32},
    {"I16", INT16},
    {"I8", INT8},
    {"U64", UINT64},
    {"U32", UINT32},
    {"U16", UINT16},
    {"U8", UINT8},
    {"BOOL", BOOL},
    {"C64", COMPLEX64},
    {"F8_E5M2", FLOAT8_E5M2},
    {"F8_E4M3", FLOAT8_E4M3FN},
    {"F8_E8M0", FLOAT8_E8M0FNU},
    {"F8_E4M3FNUZ", FLOAT8_E4M3FNUZ},
    {"F8_E5M2FNUZ", FLOAT8_E5M2FNUZ},
    {"F4", FLOAT4_E2M1FN},
    {"F6_E2M3", FLOAT6_E2M3FN},
    {"F6_E3M2", FLOAT6_E3M2FN},
};

const char *safetensors_code(const Dtype *dtype) {
  for (size_t i = 0; i < COUNT(types); i++)
    if (DTYPE(types[i].dtype) == dtype) return types[i].code;
  return NULL;
}

static const Dtype *dtype_of(Arena *arena, Text code, Error *error) {
  for (size_t i = 0; i < COUNT(types); i++)
    if (text_is(code, types[i].code)) return DTYPE(types[i].dtype);
  return dtype_unknown(arena, code, error);
}

// The JSON of each file's metadata. An index opens several files into one checkpoint.
typedef LIST(Text) MetadataTexts;

typedef struct {
  Checkpoint *checkpoint;
  File *file;
  uint64_t data_start;
  Arena scratch;
  NameIndex names;
  LIST(Tensor *) tensors;
} Header;

static bool read_numbers(const Json *array, const char *what, Numbers *numbers, Error *error) {
  if (!json_is(array, JSON_ARRAY)) return malformed(error, "it has no list for its %s", what);
  if (!rank_allowed(array->count, error)) return false;
  numbers->count = 0;
  for (const Json *item = json_first(array); item; item = item->next) {
    if (item->kind != JSON_INTEGER || item->integer < 0)
      return malformed(error, "its %s must be whole numbers, none negative", what);
    numbers->items[numbers->count++] = item->integer;
  }
  return true;
}

static bool add_tensor(Header *header, Text name, const Json *entry, Error *error) {
  const Json *code = json_get(entry, "dtype");
  Numbers dims, range;
  if (!json_is(code, JSON_STRING)) return malformed(error, "it has no dtype");
  if (!read_numbers(json_get(entry, "shape"), "shape", &dims, error) ||
      !read_numbers(json_get(entry, "data_offsets"), "data_offsets", &range, error))
    return false;
  if (range.count != 2 || range.items[1] < range.items[0])
    return malformed(error, "its data_offsets are not a start and an end");
  const Dtype *dtype = dtype_of(&header->checkpoint->arena, json_text(code), error);
  Tensor *tensor =
      dtype ? checkpoint_add_tensor(header->checkpoint, name, dtype, numbers_shape(&dims), error)
            : NULL;
  uint64_t size = (uint64_t)(range.items[1] - range.items[0]);
  Piece *piece = tensor
                     ? tensor_add_range(tensor, header->file,
                                        header->data_start + (uint64_t)range.items[0], size, error)
                     : NULL;
  if (!piece) return false;
  piece->encoding.is_packed = dtype == DTYPE(FLOAT4_E2M1FN);
  if (!tensor_has_values(tensor)) tensor->bytes = size;
  return name_index_add(&header->names, &header->scratch, tensor->name, 0, error) &&
         APPEND(&header->scratch, header->tensors, tensor, error);
}

static bool keep_metadata(Header *header, const Json *value, Error *error) {
  Checkpoint *checkpoint = header->checkpoint;
  if (!name_index_add(&header->names, &header->scratch, TEXT(SAFETENSORS_METADATA_KEY), 0, error))
    return false;
  if (!json_is(value, JSON_OBJECT))
    return json_is(value, JSON_NULL) || malformed(error, "it is not a JSON object");
  MetadataTexts *texts = checkpoint->state;
  Text kept;
  return json_to_text(value, &checkpoint->arena, &kept, error) &&
         APPEND(&checkpoint->arena, *texts, kept, error);
}

static bool read_member(void *context, Text key, const Json *value, Error *error) {
  Header *header = context;
  bool ok = name_index_find(&header->names, key) ? malformed(error, "it is declared more than once")
            : text_is(key, SAFETENSORS_METADATA_KEY) ? keep_metadata(header, value, error)
                                                     : add_tensor(header, key, value, error);
  if (!ok) error_blame(error, header->checkpoint->name, key);
  return ok;
}

static int compare_places(const void *first, const void *second) {
  const Extent *a = (*(Tensor *const *)first)->pieces->extent,
               *b = (*(Tensor *const *)second)->pieces->extent;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

static bool note_unused(Header *header, uint64_t start, uint64_t end, Error *error) {
  if (start >= end) return true;
  error_set(error, FAULT_TRAILING_BYTES,
            "%s: the %" PRIu64 " bytes from offset %" PRIu64 " belong to no tensor",
            file_label(header->file), end - start, start);
  return checkpoint_defer(header->checkpoint, (Text){0}, false, error);
}

static bool note_overlap(Tensor *tensor, const Tensor *other, Error *error) {
  error_set(error, FAULT_MALFORMED, "its bytes overlap those of '%s'", shown(other->name).text);
  return tensor_defer(tensor, error);
}

static bool check_layout(Header *header, Error *error) {
  if (header->tensors.count)
    qsort(header->tensors.items, header->tensors.count, sizeof(Tensor *), compare_places);
  uint64_t end = header->data_start;
  Tensor *furthest = NULL;
  bool has_gap = false;
  for (size_t i = 0; i < header->tensors.count; i++) {
    Tensor *tensor = header->tensors.items[i];
    const Extent *extent = tensor->pieces->extent;
    if (extent->size == 0) continue;
    if (furthest && extent->offset < end &&
        (!note_overlap(tensor, furthest, error) || !note_overlap(furthest, tensor, error)))
      return false;
    if (!has_gap && (has_gap = extent->offset > end) &&
        !note_unused(header, end, extent->offset, error))
      return false;
    if (extent->offset + extent->size <= end) continue;
    end = extent->offset + extent->size;
    furthest = tensor;
  }
  return note_unused(header, end, header->file->size, error);
}

// Far quicker than parsing as far as the limit.
static uint64_t count_entries(Text json) {
  static const char key[] = "\"data_offsets\"";
  uint64_t count = 0;
  for (const char *at; (at = memmem(json.data, json.size, key, sizeof key - 1)); count++)
    json = text_from(json, (size_t)(at - json.data) + sizeof key - 1);
  return count;
}

static bool open_safetensors(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  if (!checkpoint->state && !(checkpoint->state = NEW(&checkpoint->arena, MetadataTexts, 1, error)))
    return false;
  uint64_t size;
  if (!file_read(file, 0, sizeof size, &size, error) ||
      !file_holds(file, SAFETENSORS_LENGTH_BYTES, size, error))
    return false;
  if (size > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT, "its header is over the limit of 256 MiB");
  Header header = {
      .checkpoint = checkpoint, .file = file, .data_start = SAFETENSORS_LENGTH_BYTES + size};
  char *json = allocate(size, error);
  bool ok = json && file_read(file, SAFETENSORS_LENGTH_BYTES, size, json, error) &&
            tensor_count_allowed(count_entries((Text){json, size}), error) &&
            json_each_member((Text){json, size}, read_member, &header, error) &&
            check_layout(&header, error);
  free(json);
  arena_free(&header.scratch);
  return ok;
}

// There is no magic number, but no other format has such a length before the start of an object.
static Match probe(const Probe *probe) {
  if (probe->head.size < SAFETENSORS_LENGTH_BYTES + 2) return MATCH_NO;
  Text json = text_trim(text_from(probe->head, SAFETENSORS_LENGTH_BYTES));
  uint64_t size = load_le(probe->head.data, SAFETENSORS_LENGTH_BYTES);
  if (size < 2 || size > UINT32_MAX || !text_take(&json, "{")) return MATCH_NO;
  json = text_trim(json);
  return text_starts(json, "\"") || text_starts(json, "}") ? MATCH_CERTAIN : MATCH_NO;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const MetadataTexts *texts = checkpoint->state;
  for (size_t i = 0; texts && i < texts->count; i++) {
    const Json *more = json_parse(texts->items[i], object->children.arena, error);
    if (!more) return false;
    for (const Json *member = json_first(more); member; member = member->next) {
      if (json_get_at(object, member->key)) continue;
      if (!json_put_at(object, member->key, *member, error)) return false;
    }
  }
  return true;
}

const Format safetensors_format = {
    .name = "safetensors",
    .suffixes = (const char *const[]){".safetensors", NULL},
    .probe = probe,
    .open = open_safetensors,
    .add_metadata = add_metadata,
    .writer = &safetensors_writer,
};
