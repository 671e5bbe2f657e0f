#include "format/gguf/header.h"

typedef enum {
  VALUE_UINT8,
  VALUE_INT8,
  VALUE_UINT16,
  VALUE_INT16,
  VALUE_UINT32,
  VALUE_INT32,
  VALUE_FLOAT32,
  VALUE_BOOL,
  VALUE_STRING,
  VALUE_ARRAY,
  VALUE_UINT64,
  VALUE_INT64,
  VALUE_FLOAT64,
  N_VALUE_TYPES,
} ValueType;

// For strings and arrays, the least that one takes.
static const uint8_t value_bytes[N_VALUE_TYPES] = {
    [VALUE_UINT8] = 1,   [VALUE_INT8] = 1,   [VALUE_UINT16] = 2,  [VALUE_INT16] = 2,
    [VALUE_UINT32] = 4,  [VALUE_INT32] = 4,  [VALUE_FLOAT32] = 4, [VALUE_BOOL] = 1,
    [VALUE_STRING] = 8,  [VALUE_ARRAY] = 12, [VALUE_UINT64] = 8,  [VALUE_INT64] = 8,
    [VALUE_FLOAT64] = 8,
};

enum { DEFAULT_ALIGNMENT = 32, SMALLEST_PAIR_BYTES = 13, SMALLEST_DESCRIPTION_BYTES = 24 };

bool gguf_number(GgufHeader *header, size_t size, uint64_t *value, Error *error) {
  if (header->stream.at > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT, "its header is over the limit of 256 MiB");
  if (!stream_le(&header->stream, size, value, error)) return false;
  if (header->is_big_endian) *value = load_be(value, size);
  return true;
}

// With no `string`, it is skipped.
static bool read_string(GgufHeader *header, uint64_t limit, Buffer *string, Error *error) {
  uint64_t size;
  if (!gguf_number(header, 8, &size, error) || !stream_has(&header->stream, size, error))
    return false;
  if (size > limit)
    return fail(error, FAULT_LIMIT, "a string in its header is over the limit of %" PRIu64 " bytes",
                limit);
  return string ? stream_append(&header->stream, size, string, error)
                : stream_skip(&header->stream, size, error);
}

bool gguf_name(GgufHeader *header, Buffer *name, Error *error) {
  name->size = 0;
  return read_string(header, MAX_NAME_BYTES, name, error);
}

static bool read_type(GgufHeader *header, ValueType *type, Error *error) {
  uint64_t number;
  if (!gguf_number(header, 4, &number, error)) return false;
  *type = (ValueType)number;
  return number < N_VALUE_TYPES ||
         malformed(error, "its header has a value of the unknown type %" PRIu64, number);
}

// An integer beyond int64 becomes a string, which borrows from `digits`.
static Json number_json(ValueType type, uint64_t bits, Buffer *digits) {
  float single;
  double wide;
  memcpy(&single, &bits, sizeof single);
  memcpy(&wide, &bits, sizeof wide);
  switch (type) {
  case VALUE_BOOL: return json_boolean(bits);
  case VALUE_FLOAT32: return json_real(single);
  case VALUE_FLOAT64: return json_real(wide);
  case VALUE_INT8:
  case VALUE_INT16:
  case VALUE_INT32:
  case VALUE_INT64: return json_integer(sign_extend(bits, 8U * value_bytes[type]));
  default:
    if (bits <= INT64_MAX) return json_integer((int64_t)bits);
    buffer_printf(digits, "%" PRIu64, bits);
    return json_string(buffer_text(digits));
  }
}

static bool read_array_head(GgufHeader *header, int depth, ValueType *type, uint64_t *count,
                            Error *error) {
  if (depth > MAX_NESTING)
    return fail(error, FAULT_LIMIT, "its arrays are nested deeper than the limit of %d",
                MAX_NESTING);
  if (!read_type(header, type, error) || !gguf_number(header, 8, count, error)) return false;
  return stream_has(&header->stream, multiply_capped(*count, value_bytes[*type]), error);
}

static bool skip_value(GgufHeader *header, ValueType type, int depth, Error *error) {
  if (type == VALUE_STRING) return read_string(header, MAX_HEADER_BYTES, NULL, error);
  if (type != VALUE_ARRAY) return gguf_number(header, value_bytes[type], &(uint64_t){0}, error);
  ValueType item_type;
  uint64_t count;
  if (!read_array_head(header, depth, &item_type, &count, error)) return false;
  if (item_type != VALUE_STRING && item_type != VALUE_ARRAY)
    return stream_skip(&header->stream, count * value_bytes[item_type], error);
  for (uint64_t i = 0; i < count; i++)
    if (!skip_value(header, item_type, depth + 1, error)) return false;
  return true;
}

// A string borrows from `text`, and an array is empty until read_items fills it.
static bool start_value(GgufHeader *header, ValueType type, Buffer *text, Json *value,
                        Error *error) {
  if (++header->n_values > MAX_JSON_VALUES)
    return fail(error, FAULT_LIMIT, "its metadata has more values than the limit of %d",
                MAX_JSON_VALUES);
  text->size = 0;
  if (type == VALUE_ARRAY) {
    *value = json_array();
  } else if (type == VALUE_STRING) {
    if (!read_string(header, MAX_HEADER_BYTES, text, error)) return false;
    *value = json_string(buffer_text(text));
  } else {
    uint64_t bits;
    if (!gguf_number(header, value_bytes[type], &bits, error)) return false;
    *value = number_json(type, bits, text);
  }
  return buffer_ok(text, error);
}

static bool read_items(GgufHeader *header, int depth, Buffer *text, Json *array, Error *error) {
  ValueType type;
  uint64_t count;
  if (!read_array_head(header, depth, &type, &count, error)) return false;
  for (uint64_t i = 0; i < count; i++) {
    Json value;
    if (!start_value(header, type, text, &value, error)) return false;
    Json *item = json_push(array, value, error);
    if (!item) return false;
    if (type == VALUE_ARRAY && !read_items(header, depth + 1, text, item, error)) return false;
  }
  return true;
}

static bool put_value(GgufHeader *header, Text key, ValueType type, Json *object, Error *error) {
  Buffer text = {0};
  Json value, *member = NULL;
  if (start_value(header, type, &text, &value, error))
    member = json_put_at(object, key, value, error);
  bool ok = member != NULL;
  if (ok && type == VALUE_ARRAY) ok = read_items(header, 0, &text, member, error);
  buffer_free(&text);
  return ok;
}

static uint64_t *setting_for(GgufHeader *header, Text key) {
  if (text_is(key, "general.alignment")) return &header->alignment;
  if (text_is(key, "split.count")) return &header->n_splits;
  if (text_is(key, "split.tensors.count")) return &header->n_split_tensors;
  return NULL;
}

static bool is_integer_type(ValueType type) {
  return type <= VALUE_INT32 || type == VALUE_UINT64 || type == VALUE_INT64;
}

static bool read_pair(GgufHeader *header, Buffer *key, Json *object, Error *error) {
  ValueType type;
  if (!gguf_name(header, key, error) || !read_type(header, &type, error)) return false;
  if (object) return put_value(header, buffer_text(key), type, object, error);
  uint64_t *setting = setting_for(header, buffer_text(key));
  if (!setting) return skip_value(header, type, 0, error);
  if (!is_integer_type(type))
    return malformed(error, "its %s is not an integer", shown(buffer_text(key)).text);
  return gguf_number(header, value_bytes[type], setting, error);
}

static bool read_version(GgufHeader *header, Error *error) {
  char start[8];
  if (!stream_read(&header->stream, sizeof start, start, error)) return false;
  if (memcmp(start, GGUF_MAGIC, 4) != 0)
    return malformed(error, "it lacks the magic number of a GGUF file");
  // A version is small, so only a big-endian one starts with two zeros.
  const char *bytes = start + strlen(GGUF_MAGIC);
  header->is_big_endian = load_le(bytes, 2) == 0;
  uint64_t version = header->is_big_endian ? load_be(bytes, 4) : load_le(bytes, 4);
  if (version == 2 || version == 3) return true;
  return fail(error, FAULT_UNSUPPORTED, "it is GGUF version %" PRIu64 "; 2 and 3 can be read",
              version);
}

static bool read_counts(GgufHeader *header, uint64_t *n_pairs, Error *error) {
  if (!gguf_number(header, 8, &header->n_tensors, error)) return false;
  if (!gguf_number(header, 8, n_pairs, error)) return false;
  if (!tensor_count_allowed(header->n_tensors, error)) return false;
  uint64_t least_size = add_capped(multiply_capped(*n_pairs, SMALLEST_PAIR_BYTES),
                                   header->n_tensors * SMALLEST_DESCRIPTION_BYTES);
  return stream_has(&header->stream, least_size, error);
}

bool gguf_read_header(GgufHeader *header, Extent *range, Json *object, Error *error) {
  *header = (GgufHeader){.alignment = DEFAULT_ALIGNMENT};
  stream_init(&header->stream, range, 0, range->size);
  uint64_t n_pairs;
  if (!read_version(header, error) || !read_counts(header, &n_pairs, error)) return false;
  Buffer key = {0};
  bool ok = true;
  for (uint64_t i = 0; ok && i < n_pairs; i++) ok = read_pair(header, &key, object, error);
  buffer_free(&key);
  if (!ok) return false;
  if (header->alignment <= UINT32_MAX && __builtin_popcountll(header->alignment) == 1) return true;
  return malformed(error, "its alignment is not a power of two");
}
