#include "container/hdf5/dataset.h"

enum { CLASS_COMPACT, CLASS_CONTIGUOUS, CLASS_CHUNKED, CLASS_VIRTUAL };
enum { EDGES_ARE_UNFILTERED = 1, SINGLE_IS_FILTERED = 2, FILL_HAS_VALUE = 0x20 };
enum { ID_DEFLATE = 1, ID_SHUFFLE = 2, ID_FLETCHER32 = 3, FIRST_NAMED_ID = 256 };
enum { NEWEST_LAYOUT = 5 };

static bool impossible_layout(Error *error) {
  return malformed(error, "its layout doesn't fit its type and shape");
}

// The last of them is the size of an element.
static bool take_chunk_dims(Fields *body, uint64_t count, uint64_t width, Hdf5Dataset *dataset,
                            Error *error) {
  if (count != (uint64_t)dataset->space.rank + 1) return impossible_layout(error);
  dataset->layout = LAYOUT_CHUNKED;
  dataset->chunk_bytes = dataset->type.size;
  for (int axis = 0; axis < dataset->space.rank; axis++) {
    uint64_t size = fields_number(body, width);
    if (size == 0 || size > INT64_MAX) return impossible_layout(error);
    dataset->chunk_dims[axis] = (int64_t)size;
    dataset->chunk_bytes = multiply_capped(dataset->chunk_bytes, size);
  }
  return fields_number(body, width) == dataset->type.size || impossible_layout(error);
}

static void take_compact(Fields *body, uint64_t width, Hdf5Dataset *dataset) {
  dataset->is_compact = true;
  dataset->size = fields_number(body, width);
  dataset->address = fields_part(body, dataset->size).address;
}

// Versions 1 and 2, from before HDF5 1.6.3.
static bool take_old_layout(const Hdf5 *file, Fields *body, Hdf5Dataset *dataset, Error *error) {
  uint64_t n_dims = fields_number(body, 1);
  uint64_t layout_class = fields_number(body, 1);
  if (layout_class > CLASS_CHUNKED) return impossible_layout(error);
  fields_skip(body, 5);
  if (layout_class != CLASS_COMPACT) dataset->address = hdf5_take_address(file, body);
  if (layout_class == CLASS_CHUNKED) return take_chunk_dims(body, n_dims, 4, dataset, error);
  fields_skip(body, 4 * n_dims);
  dataset->size = multiply_capped(dataset->space.elements, dataset->type.size);
  if (layout_class == CLASS_COMPACT) take_compact(body, 4, dataset);
  return true;
}

static bool take_chunks_in_old_tree(const Hdf5 *file, Fields *body, Hdf5Dataset *dataset,
                                    Error *error) {
  uint64_t n_dims = fields_number(body, 1);
  dataset->address = hdf5_take_address(file, body);
  return take_chunk_dims(body, n_dims, 4, dataset, error);
}

static bool take_indexed_chunks(const Hdf5 *file, Fields *body, Hdf5Dataset *dataset,
                                Error *error) {
  // Each index repeats these settings in its own header.
  static const unsigned setting_bytes[] = {
      [INDEX_FIXED_ARRAY] = 1, [INDEX_EXTENSIBLE_ARRAY] = 5, [INDEX_TREE] = 6};
  uint64_t flags = fields_number(body, 1);
  uint64_t n_dims = fields_number(body, 1);
  uint64_t width = fields_number(body, 1);
  if (!take_chunk_dims(body, n_dims, width, dataset, error)) return false;
  uint64_t index = fields_number(body, 1);
  if (index < INDEX_SINGLE || index > INDEX_TREE)
    return malformed(error, "its chunks have an index of a kind that is not known");
  dataset->index = (ChunkIndex)index;
  dataset->leaves_edges_unfiltered = flags & EDGES_ARE_UNFILTERED;
  dataset->size = dataset->chunk_bytes;
  if (index == INDEX_SINGLE && flags & SINGLE_IS_FILTERED) {
    dataset->size = hdf5_take_length(file, body);
    dataset->single_mask = fields_number(body, 4);
  }
  fields_skip(body, setting_bytes[index]);
  dataset->address = hdf5_take_address(file, body);
  return true;
}

static bool take_layout(const Hdf5 *file, Fields *body, Hdf5Dataset *dataset, Error *error) {
  uint64_t version = fields_number(body, 1);
  if (version == 0 || version > NEWEST_LAYOUT) return hdf5_fail_version("layout", version, error);
  if (version < 3) return take_old_layout(file, body, dataset, error);
  switch (fields_number(body, 1)) {
  case CLASS_COMPACT: take_compact(body, 2, dataset); return true;
  case CLASS_CONTIGUOUS:
    dataset->address = hdf5_take_address(file, body);
    dataset->size = hdf5_take_length(file, body);
    return true;
  case CLASS_CHUNKED:
    return version == 3 ? take_chunks_in_old_tree(file, body, dataset, error)
                        : take_indexed_chunks(file, body, dataset, error);
  case CLASS_VIRTUAL: dataset->layout = LAYOUT_UNREAD; return true;
  default: return impossible_layout(error);
  }
}

// FILTER_NONE for one that we lack.
static Filter take_filter(Fields *body, uint64_t version, uint64_t element_size) {
  uint64_t id = fields_number(body, 2);
  uint64_t name_bytes = version == 1 || id >= FIRST_NAMED_ID ? fields_number(body, 2) : 0;
  fields_skip(body, 2); // whether it is optional
  uint64_t n_settings = fields_number(body, 2);
  fields_skip(body, name_bytes);
  Fields settings = fields_part(body, version == 1 ? padded_to_8(4 * n_settings) : 4 * n_settings);
  switch (id) {
  case ID_DEFLATE: return FILTER_ZLIB;
  case ID_SHUFFLE:
    return fields_number(&settings, 4) == element_size ? FILTER_SHUFFLE : FILTER_NONE;
  case ID_FLETCHER32: return FILTER_FLETCHER32;
  default: return FILTER_NONE;
  }
}

static bool parse_filters(Fields body, Hdf5Dataset *dataset, Error *error) {
  uint64_t version = fields_number(&body, 1);
  if (version != 1 && version != 2) return hdf5_fail_version("filter pipeline", version, error);
  uint64_t count = fields_number(&body, 1);
  if (version == 1) fields_skip(&body, 6);
  dataset->filters.element_size = (uint8_t)dataset->type.size;
  for (uint64_t i = 0; i < count; i++) {
    Filter filter = take_filter(&body, version, dataset->filters.element_size);
    if (!filters_add(&dataset->filters, filter)) dataset->layout = LAYOUT_UNREAD;
  }
  return fields_ok(&body, "filter pipeline", error);
}

// Leaves the value's size and the value, if there is one.
static bool take_fill_settings(Fields *body, bool *has_value, Error *error) {
  uint64_t version = fields_number(body, 1);
  if (version < 1 || version > 3) return hdf5_fail_version("fill value", version, error);
  if (version < 3) fields_skip(body, 2); // when space is allocated, and when it is filled
  uint64_t flags = fields_number(body, 1);
  *has_value = version < 3 ? flags != 0 : flags & FILL_HAS_VALUE;
  return true;
}

static bool read_fill(Hdf5 *file, const Hdf5Object *object, Hdf5Dataset *dataset, Error *error) {
  bool is_old = !hdf5_find_message(object, HDF5_FILL);
  Fields body;
  if (!hdf5_message_body(file, object, is_old ? HDF5_OLD_FILL : HDF5_FILL, &body, error))
    return false;
  bool has_value = body.rest.data;
  if (!is_old && !take_fill_settings(&body, &has_value, error)) return false;
  uint64_t size = has_value ? fields_number(&body, 4) : 0;
  if (size == 0) return true;
  if (size != dataset->type.size) return malformed(error, "its fill value doesn't fit its type");
  dataset->fill = fields_part(&body, size);
  return fields_ok(&body, "fill value", error);
}

static bool read_needed(Hdf5 *file, const Hdf5Object *object, Hdf5MessageType type, Fields *body,
                        Error *error) {
  if (!hdf5_message_body(file, object, type, body, error)) return false;
  return body->rest.data || malformed(error, "it is a dataset with no type, shape or layout");
}

bool hdf5_describe_dataset(Hdf5 *file, const Hdf5Object *object, Hdf5Dataset *dataset,
                           Error *error) {
  *dataset = (Hdf5Dataset){0};
  Fields type, space, layout, filters;
  if (!read_needed(file, object, HDF5_DATATYPE, &type, error)) return false;
  if (!hdf5_parse_type(type, &dataset->type, error)) return false;
  if (!read_needed(file, object, HDF5_DATASPACE, &space, error)) return false;
  if (!hdf5_parse_space(file, space, &dataset->space, error)) return false;
  if (!read_needed(file, object, HDF5_LAYOUT, &layout, error)) return false;
  if (!take_layout(file, &layout, dataset, error) || !fields_ok(&layout, "layout", error))
    return false;
  if (!hdf5_message_body(file, object, HDF5_FILTERS, &filters, error)) return false;
  if (filters.rest.data && !parse_filters(filters, dataset, error)) return false;
  if (hdf5_find_message(object, HDF5_EXTERNAL_FILES)) dataset->layout = LAYOUT_UNREAD;
  return read_fill(file, object, dataset, error);
}
