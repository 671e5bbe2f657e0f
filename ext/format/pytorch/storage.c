#include "format/pytorch/storage.h"

// Each is torch.NAMEStorage. The names of newer types are those of their dtypes, with capitals.
static const struct {
  const char *name, *dtype_name;
} old_storage_types[] = {
    {"Float", "float32"},
    {"Half", "float16"},
    {"Double", "float64"},
    {"Long", "int64"},
    {"Int", "int32"},
    {"Short", "int16"},
    {"Char", "int8"},
    {"Byte", "uint8"},
    {"Untyped", "uint8"},
    {"_Untyped", "uint8"},
    {"ComplexHalf", "complex32"},
    {"ComplexFloat", "complex64"},
    {"ComplexDouble", "complex128"},
};

// torch's dtypes that are none of ours, though the bytes of an element are known.
static const struct {
  const char *name;
  unsigned size;
} opaque_dtypes[] = {
    {"float4_e2m1fn_x2", 1}, {"bits1x8", 1}, {"bits2x4", 1},
    {"bits4x2", 1},          {"bits8", 1},   {"bits16", 2},
};

// A persistent id is ("storage", type, key, device, elements[, view]). Only the legacy format has
// a view, which is None or (key, start, elements).
enum { ID_KIND, ID_TYPE, ID_KEY, ID_DEVICE, ID_ELEMENTS, ID_VIEW };
enum { VIEW_START = 1 };

static const Dtype *known_dtype(Text name) {
  for (size_t i = 0; i < N_DTYPES; i++)
    if (dtype_is_number(&dtypes[i]) && text_equal_folded(name, text_of(dtypes[i].name)))
      return &dtypes[i];
  return NULL;
}

// 0 if it is not known.
static unsigned opaque_size(Text name) {
  for (size_t i = 0; i < COUNT(opaque_dtypes); i++)
    if (text_equal_folded(name, text_of(opaque_dtypes[i].name))) return opaque_dtypes[i].size;
  return 0;
}

const Dtype *torch_dtype(TorchFile *torch, Text name, Error *error) {
  const Dtype *known = known_dtype(name);
  if (known) return known;
  Dtype *unknown = (Dtype *)dtype_unknown(&torch->checkpoint->arena, name, error);
  if (unknown) unknown->size = opaque_size(name);
  return unknown;
}

static Text dtype_name_of(const Pickled *type) {
  Text name = pickled_last_word(type);
  text_drop(&name, "Storage");
  for (size_t i = 0; i < COUNT(old_storage_types); i++)
    if (text_is(name, old_storage_types[i].name)) return text_of(old_storage_types[i].dtype_name);
  return name;
}

bool torch_read_storage(const Pickled *value, TorchStorage *storage) {
  *storage = (TorchStorage){.dtype_name = TEXT("")};
  if (!pickled_is(value, PICKLE_PERSISTENT)) return false;
  const Pickled *id = value->arguments;
  storage->key = pickled_text(pickled_item(id, ID_KEY));
  if (!text_is(pickled_text(pickled_item(id, ID_KIND)), "storage") || !storage->key.data)
    return false;
  if (!pickled_count(pickled_item(id, ID_ELEMENTS), &storage->elements)) return false;
  const Pickled *view = pickled_item(id, ID_VIEW);
  if (pickled_is(view, PICKLE_LIST) &&
      !pickled_count(pickled_item(view, VIEW_START), &storage->view_start))
    return false;
  storage->dtype_name = dtype_name_of(pickled_item(id, ID_TYPE));
  const Dtype *dtype = known_dtype(storage->dtype_name);
  storage->element_size = dtype ? dtype->size : max_u64(opaque_size(storage->dtype_name), 1);
  storage->is_meta = text_is(pickled_text(pickled_item(id, ID_DEVICE)), "meta");
  storage->placed = value->target;
  return true;
}

bool torch_read_numbers(const Pickled *list, Numbers *numbers, Error *error) {
  if (text_is(pickled_maker(list), "torch.Size")) list = pickled_item(list->arguments, 0);
  if (!pickled_is(list, PICKLE_LIST)) return malformed(error, "it has no shape, or no strides");
  if (!rank_allowed(list->items.count, error)) return false;
  numbers->count = (int)list->items.count;
  for (int i = 0; i < numbers->count; i++)
    if (!pickled_count(list->items.items[i], (uint64_t *)&numbers->items[i]))
      return malformed(error, "its shape and strides must be whole numbers, none negative");
  return true;
}

bool torch_leave_undecoded(TorchFile *torch, Tensor *tensor, Error *error) {
  tensor->is_undecoded = true;
  tensor->bytes = UNKNOWN_SIZE;
  return tensor_add_range(tensor, torch->range->file, torch->range->offset, 0, error) != NULL;
}

static bool locate_storage(Tensor *tensor, Piece *piece, Error *error) {
  (void)tensor;
  return zip_locate(piece->locator, error);
}

static bool add_inline_piece(Tensor *tensor, const InlineStorage *storage, Error *error) {
  if (storage->problem) return fail(error, storage->fault, "%s", storage->problem);
  Piece *piece = tensor_add_piece(tensor, storage->extent, error);
  if (!piece) return false;
  piece->offset = storage->offset;
  piece->size = storage->size;
  return true;
}

static bool add_member_piece(TorchFile *torch, Tensor *tensor, Text key, Error *error) {
  Buffer *name = &torch->key;
  name->size = 0;
  buffer_add_text(name, torch->storage_folder);
  buffer_add_text(name, key);
  if (!buffer_ok(name, error)) return false;
  ZipMember *member = zip_find(&torch->archive, buffer_text(name));
  if (!member)
    return malformed(error, "its storage '%s' is missing from the file", shown(key).text);
  if (!zip_check_member(member, error)) {
    member->is_reported = true;
    return false;
  }
  Piece *piece = tensor_add_piece(tensor, &member->extent, error);
  if (!piece) return false;
  piece->encoding.is_big_endian = torch->is_big_endian;
  piece->crc = member->extent.expected;
  piece->has_crc = member->extent.checksum != CHECKSUM_NONE;
  if (member->unlocated_in) {
    piece->locate = locate_storage;
    piece->locator = member;
    piece->has_rough_offset = true;
  }
  return true;
}

// An axis of length 1 may have any stride.
static bool is_row_major(Shape shape, const int64_t *strides) {
  int64_t row_major[MAX_RANK];
  shape_strides(shape, row_major);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] > 1 && strides[axis] != row_major[axis]) return false;
  return true;
}

// Only the elements that it reaches count as its piece, though the checksum covers the storage.
bool torch_place_view(TorchFile *torch, Tensor *tensor, const TorchStorage *storage, uint64_t first,
                      const Numbers *strides, Error *error) {
  bool is_added = storage->placed ? add_inline_piece(tensor, storage->placed, error)
                                  : add_member_piece(torch, tensor, storage->key, error);
  if (!is_added) return false;
  uint64_t element_size = tensor->dtype->size;
  if (element_size == 0) return true;
  Piece *piece = tensor->pieces;
  uint64_t promised = multiply_capped(storage->elements, storage->element_size);
  if (promised > piece->size)
    return fail(error, FAULT_TRUNCATED,
                "truncated: its storage has %" PRIu64 " of %" PRIu64 " bytes", piece->size,
                promised);
  if (strides->count != tensor->shape.rank)
    return malformed(error, "its strides don't fit its shape");
  if (tensor->elements == 0) {
    piece->size = 0;
    return true;
  }

  // torch cuts views of these as if each element had a byte, and so gives other values.
  bool is_narrow_integer = tensor->dtype == DTYPE(QUINT4X2) || tensor->dtype == DTYPE(QUINT2X4);
  if (is_narrow_integer && (first > 0 || !is_row_major(tensor->shape, strides->items)))
    return fail(error, FAULT_UNSUPPORTED, "it is a view of packed %s", tensor->dtype->name);
  piece->encoding.is_packed = is_narrow_integer || tensor->dtype == DTYPE(FLOAT4_E2M1FN);
  uint64_t per_byte = piece->encoding.is_packed ? 8 / tensor->dtype->bits : 1;
  uint64_t n_stored = multiply_capped(promised / element_size, per_byte);
  uint64_t span = shape_span(tensor->shape, strides->items);
  first = add_capped(first, storage->view_start);
  if (!range_fits(first, span, n_stored))
    return malformed(
        error, "its offset and strides reach element %" PRIu64 ", outside its storage of %" PRIu64,
        add_capped(first, span - 1), n_stored);
  piece->offset += first / per_byte * element_size;
  piece->size = divide_up(span, per_byte) * element_size;
  if (is_row_major(tensor->shape, strides->items)) return true;
  piece->encoding.strides = arena_copy(&torch->checkpoint->arena, strides->items,
                                       (size_t)strides->count * sizeof(int64_t), error);
  return piece->encoding.strides != NULL;
}
