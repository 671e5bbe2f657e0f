#include <stdlib.h>

#include "container/range.h"
#include "format/safetensors/types.h"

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

// Where a tensor's bytes are in the range.
typedef struct {
  uint64_t offset, size;
  Tensor *tensor;
} Place;

typedef struct {
  Checkpoint *checkpoint;
  const Extent *range;
  uint64_t data_start;
  Arena scratch;
  bool has_metadata;
  LIST(Place) places;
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

static bool place_tensor(Header *header, Place place, Error *error) {
  Tensor *tensor = place.tensor;
  Extent part = range_part(header->range, place.offset, place.size);
  Piece *piece = tensor_add_range(tensor, part.file, part.offset, part.size, error);
  if (!piece) return false;
  piece->encoding.is_packed = tensor->dtype == DTYPE(FLOAT4_E2M1FN);
  if (!tensor_has_values(tensor)) {
    tensor->bytes = place.size;
    tensor->stored_form = "safetensors";
  }
  if (!APPEND(&header->scratch, header->places, place, error)) return false;
  return range_confines(header->range, place.offset, place.size, error) ||
         tensor_defer(tensor, error);
}

static bool add_tensor(Header *header, Text name, const Json *entry, Error *error) {
  Text code = json_text(json_get(entry, "dtype"));
  if (!code.data) return malformed(error, "it has no dtype");
  Numbers dims, offsets;
  if (!read_numbers(json_get(entry, "shape"), "shape", &dims, error)) return false;
  if (!read_numbers(json_get(entry, "data_offsets"), "data_offsets", &offsets, error)) return false;
  if (offsets.count != 2 || offsets.items[1] < offsets.items[0])
    return malformed(error, "its data_offsets are not a start and an end");
  uint64_t start = (uint64_t)offsets.items[0], end = (uint64_t)offsets.items[1];

  const Dtype *dtype = dtype_of(&header->checkpoint->arena, code, error);
  if (!dtype) return false;
  Tensor *tensor =
      checkpoint_add_tensor(header->checkpoint, name, dtype, numbers_shape(&dims), error);
  if (!tensor) return false;
  return place_tensor(header, (Place){header->data_start + start, end - start, tensor}, error);
}

static bool redeclared(Error *error) { return malformed(error, "it is declared more than once"); }

static bool keep_metadata(Header *header, const Json *value, Error *error) {
  if (header->has_metadata) return redeclared(error);
  header->has_metadata = true;
  if (value->kind == JSON_NULL) return true;
  if (value->kind != JSON_OBJECT) return malformed(error, "it is not a JSON object");
  Arena *arena = &header->checkpoint->arena;
  MetadataTexts *texts = header->checkpoint->state;
  Text kept;
  return json_to_text(value, arena, &kept, error) && APPEND(arena, *texts, kept, error);
}

static bool read_member(void *context, Text key, const Json *value, Error *error) {
  Header *header = context;
  bool is_metadata = text_equal(key, TEXT(SAFETENSORS_METADATA_KEY));
  bool ok =
      is_metadata ? keep_metadata(header, value, error) : add_tensor(header, key, value, error);
  if (!ok) error_blame(error, header->checkpoint->name, key);
  return ok;
}

// The safetensors library writes them so, if they are of one dtype.
static bool names_ascend(const Place *places, size_t count) {
  for (size_t i = 1; i < count; i++)
    if (text_compare(places[i - 1].tensor->name, places[i].tensor->name) >= 0) return false;
  return true;
}

// Finds repeats in a pass of its own, so that the table stays in the processor's cache.
static bool check_names(Header *header, Error *error) {
  if (names_ascend(header->places.items, header->places.count)) return true;
  NameIndex names = {0};
  if (!name_index_reserve(&names, &header->scratch, header->places.count, error)) return false;
  for (size_t i = 0; i < header->places.count; i++) {
    const Tensor *tensor = header->places.items[i].tensor;
    if (!name_index_add(&names, &header->scratch, tensor->name, i, error)) return false;
    if (name_index_find(&names, tensor->name)->value != i) {
      redeclared(error);
      return blame_tensor(tensor, error);
    }
  }
  return true;
}

static int compare_places(const void *first, const void *second) {
  const Place *a = first, *b = second;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

// Most writers list their tensors in order already.
static void sort_places(Place *places, size_t count) {
  size_t n_sorted = 1;
  while (n_sorted < count && compare_places(&places[n_sorted - 1], &places[n_sorted]) <= 0)
    n_sorted++;
  if (n_sorted < count) qsort(places, count, sizeof *places, compare_places);
}

static bool note_overlap(Tensor *tensor, const Tensor *other, Error *error) {
  error_set(error, FAULT_MALFORMED, "its bytes overlap those of '%s'", shown(other->name).text);
  return tensor_defer(tensor, error);
}

// The tensors must fill the data exactly. Of the gaps between them, only the first is noted.
static bool check_layout(Header *header, Error *error) {
  sort_places(header->places.items, header->places.count);
  uint64_t end = header->data_start;
  Tensor *furthest = NULL; // the one that reaches `end`
  bool has_gap = false;
  for (size_t i = 0; i < header->places.count; i++) {
    Place place = header->places.items[i];
    if (place.size == 0) continue;
    if (furthest && place.offset < end) {
      if (!note_overlap(place.tensor, furthest, error)) return false;
      if (!note_overlap(furthest, place.tensor, error)) return false;
    }
    if (place.offset > end && !has_gap) {
      has_gap = true;
      if (!checkpoint_note_unused(header->checkpoint, header->range, end, place.offset, error))
        return false;
    }
    if (place.offset + place.size > end) {
      end = place.offset + place.size;
      furthest = place.tensor;
    }
  }
  return end >= header->range->size ||
         checkpoint_note_unused(header->checkpoint, header->range, end, header->range->size, error);
}

// Only an estimate, since the key may be spelt with escapes, or be a tensor's name.
static uint64_t count_entries(Text json) {
  Text key = TEXT("\"data_offsets\"");
  for (uint64_t count = 0;; count++) {
    const char *found = memmem(json.data, json.size, key.data, key.size);
    if (!found) return count;
    json = text_from(json, (size_t)(found - json.data) + key.size);
  }
}

// Counting first is far quicker than parsing as far as the limit, or growing the list.
static bool parse_header(Header *header, Text json, Error *error) {
  uint64_t n_tensors = count_entries(json);
  if (!tensor_count_allowed(n_tensors, error)) return false;
  header->places.items = NEW(&header->scratch, Place, n_tensors, error);
  if (!header->places.items) return false;
  header->places.capacity = n_tensors;
  return json_each_member(json, read_member, header, error);
}

static bool open_safetensors(Checkpoint *checkpoint, Extent *range, Error *error) {
  if (!range_accept(range, error)) return false;
  if (!checkpoint->state) checkpoint->state = NEW(&checkpoint->arena, MetadataTexts, 1, error);
  if (!checkpoint->state) return false;
  uint64_t size;
  if (!range_read(range, 0, SAFETENSORS_LENGTH_BYTES, &size, error)) return false;
  if (!range_holds(range, SAFETENSORS_LENGTH_BYTES, size, error)) return false;
  if (size > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT, "its header is over the limit of 256 MiB");
  char *json = allocate(size, error);
  if (!json) return false;
  Header header = {
      .checkpoint = checkpoint, .range = range, .data_start = SAFETENSORS_LENGTH_BYTES + size};
  bool ok = range_read(range, SAFETENSORS_LENGTH_BYTES, size, json, error) &&
            parse_header(&header, (Text){json, size}, error);
  free(json);
  ok = ok && check_names(&header, error) && check_layout(&header, error);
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

// Where shards disagree, the first to have the key wins.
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
    .takes_config = true,
    .probe = probe,
    .open = open_safetensors,
    .add_metadata = add_metadata,
    .writer = &safetensors_writer,
    .patcher = &safetensors_patcher,
};
