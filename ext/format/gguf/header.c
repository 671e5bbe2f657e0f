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
static const uint8_t value_bytes[N_VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

enum { DEFAULT_ALIGNMENT = 32, SMALLEST_PAIR_BYTES = 13, SMALLEST_DESCRIPTION_BYTES = 24 };

bool gguf_number(GgufHeader *header, size_t size, uint64_t *value, Error *error) {
  if (header->stream.at > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT, "its header is over the limit of 256 MiB");
  if (!stream_le(&header->stream, size, value, error)) return false;
  if (header->is_big_endian) *value = load_be(value, size);
  return true;
}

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

// Adds the value to `parent`, under `key` if that is an object. With no parent, skips it.
static bool read_value(GgufHeader *header, ValueType type, int depth, Json *parent, Text key,
                       Error *error);

static bool read_array(GgufHeader *header, int depth, Json *array, Error *error) {
  ValueType type;
  uint64_t count;
  if (depth > MAX_NESTING)
    return fail(error, FAULT_LIMIT, "its arrays are nested deeper than the limit of %d",
                MAX_NESTING);
  if (!read_type(header, &type, error) || !gguf_number(header, 8, &count, error) ||
      !stream_has(&header->stream, multiply_capped(count, value_bytes[type]), error))
    return false;
  if (!array && type != VALUE_STRING && type != VALUE_ARRAY)
    return stream_skip(&header->stream, count * value_bytes[type], error);
  for (; count; count--)
    if (!read_value(header, type, depth + 1, array, (Text){0}, error)) return false;
  return true;
}

static Json *add_to(Json *parent, Text key, Json value, Error *error) {
  if (parent->kind == JSON_ARRAY) return json_push(parent, value, error);
  return json_put_at(parent, key, value, error);
}

static bool read_value(GgufHeader *header, ValueType type, int depth, Json *parent, Text key,
                       Error *error) {
  if (parent && ++header->n_values > MAX_JSON_VALUES)
    return fail(error, FAULT_LIMIT, "its metadata has more values than the limit of %d",
                MAX_JSON_VALUES);
  if (type == VALUE_ARRAY) {
    Json *array = parent ? add_to(parent, key, json_array(), error) : NULL;
    return (array || !parent) && read_array(header, depth, array, error);
  }
  Buffer text = {0};
  uint64_t bits = 0;
  bool ok = type == VALUE_STRING
                ? read_string(header, MAX_HEADER_BYTES, parent ? &text : NULL, error)
                : gguf_number(header, value_bytes[type], &bits, error);
  if (ok && parent) {
    Json value =
        type == VALUE_STRING ? json_string(buffer_text(&text)) : number_json(type, bits, &text);
    ok = buffer_ok(&text, error) && add_to(parent, key, value, error);
  }
  buffer_free(&text);
  return ok;
}

static uint64_t *setting_for(GgufHeader *header, Text key) {
  return text_is(key, "general.alignment")     ? &header->alignment
         : text_is(key, "split.count")         ? &header->n_splits
         : text_is(key, "split.tensors.count") ? &header->n_split_tensors
                                               : NULL;
}

static bool read_pair(GgufHeader *header, Buffer *key, Json *object, Error *error) {
  ValueType type;
  if (!gguf_name(header, key, error) || !read_type(header, &type, error)) return false;
  if (object) return read_value(header, type, 0, object, buffer_text(key), error);
  uint64_t *setting = setting_for(header, buffer_text(key));
  if (!setting) return read_value(header, type, 0, NULL, (Text){0}, error);
  if (type > VALUE_INT32 && type != VALUE_UINT64 && type != VALUE_INT64)
    return malformed(error, "its %s is not an integer", shown(buffer_text(key)).text);
  return gguf_number(header, value_bytes[type], setting, error);
}

static bool read_version(GgufHeader *header, Error *error) {
  char start[8];
  if (!stream_read(&header->stream, sizeof start, start, error)) return false;
  if (memcmp(start, GGUF_MAGIC, 4) != 0)
    return malformed(error, "it lacks the magic number of a GGUF file");
  header->is_big_endian = load_le(start + 4, 2) == 0;
  uint64_t version = (header->is_big_endian ? load_be : load_le)(start + 4, 4);
  return version == 2 || version == 3 ||
         fail(error, FAULT_UNSUPPORTED, "it is GGUF version %" PRIu64 "; 2 and 3 can be read",
              version);
}

bool gguf_read_header(GgufHeader *header, File *file, Json *object, Error *error) {
  *header = (GgufHeader){.whole = whole_file(file), .alignment = DEFAULT_ALIGNMENT};
  stream_init(&header->stream, &header->whole, 0, file->size);
  uint64_t n_pairs;
  if (!read_version(header, error) || !gguf_number(header, 8, &header->n_tensors, error) ||
      !gguf_number(header, 8, &n_pairs, error) || !tensor_count_allowed(header->n_tensors, error) ||
      !stream_has(&header->stream,
                  add_capped(multiply_capped(n_pairs, SMALLEST_PAIR_BYTES),
                             header->n_tensors * SMALLEST_DESCRIPTION_BYTES),
                  error))
    return false;
  Buffer key = {0};
  bool ok = true;
  for (; ok && n_pairs; n_pairs--) ok = read_pair(header, &key, object, error);
  buffer_free(&key);
  bool is_power_of_two = header->alignment && header->alignment <= UINT32_MAX &&
                         !(header->alignment & (header->alignment - 1));
  return ok && (is_power_of_two || malformed(error, "its alignment is not a power of two"));
}
