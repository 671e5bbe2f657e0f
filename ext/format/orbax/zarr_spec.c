#include "format/orbax/zarr_spec.h"

#include <math.h>

#include "format/numpy/npy.h"

static void note_unread(ZarrSpec *spec, const char *what) {
  if (!spec->unread) spec->unread = what;
}

static bool is_string(const Json *value, const char *string) {
  return json_is(value, JSON_STRING) && text_is(value->string, string);
}

static bool is_unset(const Json *value) { return !value || value->kind == JSON_NULL; }

static bool is_empty_list(const Json *value) {
  return is_unset(value) || (value->kind == JSON_ARRAY && value->count == 0);
}

static bool parse_shape(const Json *object, const char *key, Numbers *shape, Error *error) {
  const Json *list = json_get(object, key);
  if (!json_is(list, JSON_ARRAY)) return malformed(error, "its '%s' is not a list", key);
  if (!rank_allowed(list->count, error)) return false;
  shape->count = 0;
  for (const Json *item = json_first(list); item; item = item->next) {
    if (item->kind != JSON_INTEGER) return malformed(error, "its '%s' is not of integers", key);
    shape->items[shape->count++] = item->integer;
  }
  uint64_t elements;
  return shape_count(numbers_shape(shape), &elements, error);
}

static bool check_chunks(const ZarrSpec *spec, Error *error) {
  const Numbers *outer = &spec->key_shape, *inner = &spec->chunk_shape;
  bool fits = outer->count == spec->shape.count && inner->count == spec->shape.count;
  for (int axis = 0; fits && axis < outer->count; axis++)
    fits = inner->items[axis] && outer->items[axis] && outer->items[axis] % inner->items[axis] == 0;
  return fits ||
         malformed(error, "chunks of %s, stored as %s, don't suit the shape %s",
                   shape_shown(numbers_shape(inner)).text, shape_shown(numbers_shape(outer)).text,
                   shape_shown(numbers_shape(&spec->shape)).text);
}

// NumPy's codes, or the names that JAX has for its types.
static bool parse_dtype(const Json *value, Arena *arena, ZarrSpec *spec, Error *error) {
  if (!value) return malformed(error, "it gives no dtype");
  Text name = json_is(value, JSON_STRING) ? value->string : TEXT("structured");
  spec->dtype = dtype_named(name);
  if (!spec->dtype) {
    spec->dtype = npy_dtype(arena, name, error);
    if (!spec->dtype) return false;
    spec->is_big_endian = text_starts(name, ">");
  }
  if (dtype_is_number(spec->dtype)) return true;
  note_unread(spec, "dtype");
  spec->dtype = dtype_unknown(arena, name, error);
  return spec->dtype;
}

// A complex number is a list of its two parts.
static bool is_zero(const Json *value) {
  if (is_unset(value)) return true;
  switch (value->kind) {
  case JSON_BOOLEAN: return !value->boolean;
  case JSON_INTEGER: return value->integer == 0;
  case JSON_REAL: return value->real == 0 && !signbit(value->real);
  case JSON_ARRAY:
    return value->count == 2 && is_zero(json_first(value)) && is_zero(json_first(value)->next);
  default: return false;
  }
}

static void parse_separator(const Json *value, char usual, ZarrSpec *spec) {
  if (is_unset(value))
    spec->separator = usual;
  else if (is_string(value, ".") || is_string(value, "/"))
    spec->separator = value->string.data[0];
  else
    note_unread(spec, "naming of chunks");
}

static void parse_compression(const Json *name, ZarrSpec *spec) {
  if (is_string(name, "zstd"))
    spec->compression = COMPRESSION_ZSTD;
  else if (is_string(name, "gzip"))
    spec->compression = COMPRESSION_GZIP;
  else
    note_unread(spec, "compression");
}

static bool parse_common(const Json *description, int version, ZarrSpec *spec, Error *error) {
  *spec = (ZarrSpec){.fills_with_zeros = is_zero(json_get(description, "fill_value"))};
  const Json *stated = json_get(description, "zarr_format");
  if (!json_is(stated, JSON_INTEGER) || stated->integer != version)
    return malformed(error, "its 'zarr_format' is not %d", version);
  return parse_shape(description, "shape", &spec->shape, error);
}

bool zarr2_parse(const Json *description, Arena *arena, ZarrSpec *spec, Error *error) {
  if (!parse_common(description, 2, spec, error)) return false;
  if (!parse_dtype(json_get(description, "dtype"), arena, spec, error)) return false;
  if (!parse_shape(description, "chunks", &spec->key_shape, error)) return false;
  spec->chunk_shape = spec->key_shape;
  const Json *compressor = json_get(description, "compressor");
  if (!compressor) return malformed(error, "it gives no compressor");
  if (!is_unset(compressor)) parse_compression(json_get(compressor, "id"), spec);
  parse_separator(json_get(description, "dimension_separator"), '.', spec);
  if (!is_string(json_get(description, "order"), "C")) note_unread(spec, "order of axes");
  if (!is_empty_list(json_get(description, "filters"))) note_unread(spec, "filter");
  return check_chunks(spec, error);
}

// Version 3 gives each choice as {"name": ..., "configuration": {...}}, or as a bare name.
static const Json *name_of(const Json *choice) {
  return json_is(choice, JSON_STRING) ? choice : json_get(choice, "name");
}

static const Json *setting_of(const Json *choice, const char *key) {
  return json_get(json_get(choice, "configuration"), key);
}

static void parse_chunk_codecs(const Json *codecs, ZarrSpec *spec) {
  const Json *first = json_first(codecs);
  if (!first || !is_string(name_of(first), "bytes") || codecs->count > 2) {
    note_unread(spec, "list of codecs");
    return;
  }
  spec->is_big_endian = is_string(setting_of(first, "endian"), "big");
  if (first->next) parse_compression(name_of(first->next), spec);
}

static void parse_index_codecs(const Json *codecs, ZarrSpec *spec) {
  const Json *first = json_first(codecs);
  bool is_plain = first && is_string(name_of(first), "bytes") &&
                  is_string(setting_of(first, "endian"), "little");
  spec->has_index_crc = is_plain && is_string(name_of(first->next), "crc32c");
  if (!is_plain || codecs->count != 1U + spec->has_index_crc) note_unread(spec, "index of chunks");
}

static bool parse_codecs(const Json *codecs, ZarrSpec *spec, Error *error) {
  const Json *first = json_first(codecs);
  spec->is_sharded = first && codecs->count == 1 && is_string(name_of(first), "sharding_indexed");
  if (!spec->is_sharded) {
    spec->chunk_shape = spec->key_shape;
    parse_chunk_codecs(codecs, spec);
    return true;
  }
  parse_chunk_codecs(setting_of(first, "codecs"), spec);
  parse_index_codecs(setting_of(first, "index_codecs"), spec);
  spec->has_leading_index = is_string(setting_of(first, "index_location"), "start");
  return parse_shape(json_get(first, "configuration"), "chunk_shape", &spec->chunk_shape, error);
}

bool zarr3_parse(const Json *description, Arena *arena, ZarrSpec *spec, Error *error) {
  if (!parse_common(description, 3, spec, error)) return false;
  if (!parse_dtype(json_get(description, "data_type"), arena, spec, error)) return false;
  const Json *grid = json_get(description, "chunk_grid");
  if (!is_string(name_of(grid), "regular")) {
    note_unread(spec, "grid of chunks");
    return true;
  }
  if (!parse_shape(json_get(grid, "configuration"), "chunk_shape", &spec->key_shape, error))
    return false;
  const Json *keys = json_get(description, "chunk_key_encoding");
  spec->has_key_prefix = is_string(name_of(keys), "default");
  if (!spec->has_key_prefix && !is_string(name_of(keys), "v2"))
    note_unread(spec, "naming of chunks");
  parse_separator(setting_of(keys, "separator"), spec->has_key_prefix ? '/' : '.', spec);
  if (!is_empty_list(json_get(description, "storage_transformers")))
    note_unread(spec, "storage transformer");
  return parse_codecs(json_get(description, "codecs"), spec, error) && check_chunks(spec, error);
}
