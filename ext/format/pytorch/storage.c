#include "format/pytorch/storage.h"

// Each is torch.NAMEStorage.
static const struct {
  const char *name;
  const Dtype *dtype;
} storage_types[] = {
    {"Float", DTYPE(FLOAT32)},
    {"BFloat16", DTYPE(BFLOAT16)},
    {"Half", DTYPE(FLOAT16)},
    {"Double", DTYPE(FLOAT64)},
    {"Long", DTYPE(INT64)},
    {"Int", DTYPE(INT32)},
    {"Short", DTYPE(INT16)},
    {"Char", DTYPE(INT8)},
    {"Byte", DTYPE(UINT8)},
    {"Untyped", DTYPE(UINT8)},
    {"_Untyped", DTYPE(UINT8)},
    {"Bool", DTYPE(BOOL)},
    {"ComplexFloat", DTYPE(COMPLEX64)},
    {"ComplexDouble", DTYPE(COMPLEX128)},
    {"QInt8", DTYPE(QINT8)},
    {"QUInt8", DTYPE(QUINT8)},
    {"QInt32", DTYPE(QINT32)},
};

// A persistent id is ("storage", type, key, device, elements[, view]). Only the legacy format has
// a view, which is None or (key, start, elements).
enum { ID_KIND, ID_TYPE, ID_KEY, ID_DEVICE, ID_ELEMENTS, ID_VIEW };
enum { VIEW_START = 1 };

static const Dtype *dtype_of(Text type) {
  for (size_t i = 0; i < COUNT(storage_types); i++)
    if (text_is(type, storage_types[i].name)) return storage_types[i].dtype;
  return NULL;
}

bool torch_read_storage(const Pickled *id, TorchStorage *storage) {
  *storage = (TorchStorage){.type = pickled_last_word(pickled_item(id, ID_TYPE)),
                            .key = pickled_text(pickled_item(id, ID_KEY))};
  if (!text_is(pickled_text(pickled_item(id, ID_KIND)), "storage") || !storage->key.data)
    return false;
  if (!pickled_count(pickled_item(id, ID_ELEMENTS), &storage->elements)) return false;
  const Pickled *view = pickled_item(id, ID_VIEW);
  if (pickled_is(view, PICKLE_LIST) &&
      !pickled_count(pickled_item(view, VIEW_START), &storage->view_start))
    return false;
  text_drop(&storage->type, "Storage");
  storage->dtype = dtype_of(storage->type);
  storage->element_size = storage->dtype ? storage->dtype->size : 1;
  return true;
}

static bool locate_storage(Tensor *tensor, Piece *piece, Error *error) {
  (void)tensor;
  return zip_locate(piece->locator, error);
}

static bool add_storage_piece(TorchFile *torch, Tensor *tensor, Text key, Error *error) {
  Buffer *name = &torch->key;
  name->size = 0;
  buffer_add_text(name, torch->storage_folder);
  buffer_add_text(name, key);
  if (!buffer_ok(name, error)) return false;
  ZipMember *member = zip_find(&torch->storages, buffer_text(name));
  if (!member)
    return malformed(error, "its storage '%s' is missing from the file", shown(key).text);
  if (!zip_check_member(member, error)) return false;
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
  if (!add_storage_piece(torch, tensor, storage->key, error)) return false;
  if (!tensor_has_values(tensor)) return true;
  Piece *piece = tensor->pieces;
  uint64_t promised = multiply_capped(storage->elements, storage->element_size);
  if (promised > piece->extent->size)
    return fail(error, FAULT_TRUNCATED,
                "truncated: its storage has %" PRIu64 " of %" PRIu64 " bytes", piece->extent->size,
                promised);
  if (strides->count != tensor->shape.rank)
    return malformed(error, "its strides don't fit its shape");
  if (tensor->elements == 0) {
    piece->size = 0;
    return true;
  }

  uint64_t element_size = tensor->dtype->size, n_stored = promised / element_size;
  uint64_t span = shape_span(tensor->shape, strides->items);
  first = add_capped(first, storage->view_start);
  if (!range_fits(first, span, n_stored))
    return malformed(
        error, "its offset and strides reach element %" PRIu64 ", outside its storage of %" PRIu64,
        add_capped(first, span - 1), n_stored);
  piece->offset = first * element_size;
  piece->size = span * element_size;
  if (is_row_major(tensor->shape, strides->items)) return true;
  piece->encoding.strides = arena_copy(&torch->checkpoint->arena, strides->items,
                                       (size_t)strides->count * sizeof(int64_t), error);
  return piece->encoding.strides != NULL;
}
