// Reads the arguments of torch's _rebuild functions, in place of calling them.
#include "format/pytorch/pytorch.h"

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

static Text last_word(const Pickled *global) {
  if (!pickled_is(global, PICKLE_GLOBAL)) return TEXT("");
  return text_of(strrchr(global->text.data, '.') + 1);
}

static bool read_count(const Pickled *value, uint64_t *count) {
  if (!pickled_is(value, PICKLE_INT) || value->integer < 0) return false;
  *count = (uint64_t)value->integer;
  return true;
}

bool torch_storage(const Pickled *id, TorchStorage *storage) {
  const Pickled *kind = pickled_item(id, 0), *key = pickled_item(id, 2),
                *view = pickled_item(id, 5);
  *storage = (TorchStorage){.type = last_word(pickled_item(id, 1)), .element_size = 1};
  if (!pickled_is(kind, PICKLE_STRING) || !text_is(kind->text, "storage") ||
      !pickled_is(key, PICKLE_STRING) || !read_count(pickled_item(id, 4), &storage->elements) ||
      (pickled_is(view, PICKLE_LIST) && !read_count(pickled_item(view, 1), &storage->view_start)))
    return false;
  storage->key = key->text;
  text_drop(&storage->type, "Storage");
  for (size_t i = 0; i < COUNT(storage_types); i++)
    if (text_is(storage->type, storage_types[i].name)) storage->dtype = storage_types[i].dtype;
  if (storage->dtype) storage->element_size = storage->dtype->size;
  return true;
}

// A function and its arguments, with any wrappers taken off.
typedef struct {
  Text function;
  const Pickled *arguments;
  Pickled *extras;
} Call;

static Call unwrap(const Pickled *value) {
  static const char *const wrappers[] = {"_rebuild_parameter", "_rebuild_parameter_with_state",
                                         "Parameter", "_rebuild_device_tensor_from_cpu_tensor",
                                         NULL};
  Call call = {.function = TEXT("")};
  const Pickled *function = pickled_is(value, PICKLE_OBJECT) ? value->callable : NULL;
  if (function) call.arguments = value->arguments;
  for (int depth = 0;
       depth < 8 && pickled_is(function, PICKLE_GLOBAL) && text_starts(function->text, "torch.");
       depth++) {
    Text name = last_word(function);
    const Pickled *first = pickled_item(call.arguments, 0);
    bool is_subclass = text_starts(name, "_rebuild_from_type");
    if (is_subclass || text_ends(name, "_with_state"))
      call.extras = (Pickled *)pickled_item(call.arguments, 3);
    if (is_subclass) {
      function = first;
      call.arguments = pickled_item(call.arguments, 2);
    } else if (text_is_any(name, wrappers) && pickled_is(first, PICKLE_OBJECT)) {
      function = first->callable;
      call.arguments = first->arguments;
    } else {
      call.function = name;
      break;
    }
  }
  return call;
}

static bool is_dense(Call call) {
  return text_starts(call.function, "_rebuild_tensor") ||
         text_is(call.function, "_rebuild_qtensor");
}

bool torch_is_tensor(const Pickled *value, Pickled **extras) {
  static const char *const undecoded[] = {"_rebuild_sparse_tensor",
                                          "_rebuild_sparse_csr_tensor",
                                          "_rebuild_meta_tensor_no_storage",
                                          "_rebuild_wrapper_subclass",
                                          "_rebuild_device_tensor_from_numpy",
                                          NULL};
  TorchStorage storage;
  Call call = unwrap(value);
  *extras = call.extras;
  return is_dense(call) || text_is_any(call.function, undecoded) ||
         (value->kind == PICKLE_PERSISTENT && torch_storage(value->arguments, &storage));
}

static bool read_numbers(const Pickled *list, Numbers *numbers, Error *error) {
  if (text_is(pickled_maker(list), "torch.Size")) list = pickled_item(list->arguments, 0);
  if (!pickled_is(list, PICKLE_LIST)) return malformed(error, "it has no shape, or no strides");
  if (!rank_allowed(list->items.count, error)) return false;
  numbers->count = (int)list->items.count;
  for (int i = 0; i < numbers->count; i++)
    if (!read_count(list->items.items[i], (uint64_t *)&numbers->items[i]))
      return malformed(error, "its shape and strides must be whole numbers, none negative");
  return true;
}

static const Dtype *named_dtype(Arena *arena, const Pickled *global, Error *error) {
  const Dtype *dtype = dtype_named(last_word(global));
  return dtype && dtype_is_number(dtype) ? dtype : dtype_unknown(arena, last_word(global), error);
}

static bool storage_of(const Pickled *value, TorchStorage *storage) {
  *storage = (TorchStorage){.type = TEXT("")};
  return pickled_is(value, PICKLE_PERSISTENT) && torch_storage(value->arguments, storage);
}

static const Dtype *dense_dtype(Arena *arena, Call call, Error *error) {
  TorchStorage storage;
  if (text_is(call.function, "_rebuild_tensor_v3"))
    return named_dtype(arena, pickled_item(call.arguments, 6), error);
  return storage_of(pickled_item(call.arguments, 0), &storage) && storage.dtype
             ? storage.dtype
             : dtype_unknown(arena, storage.type, error);
}

static Tensor *add_described(TorchFile *torch, Text name, const Dtype *dtype, const Pickled *shape,
                             Error *error) {
  Numbers dims;
  return dtype && read_numbers(shape, &dims, error)
             ? checkpoint_add_tensor(torch->checkpoint, name, dtype, numbers_shape(&dims), error)
             : NULL;
}

// Only the elements that it reaches count as its piece, though the checksum covers the storage.
static bool place_view(TorchFile *torch, Tensor *tensor, const TorchStorage *storage,
                       uint64_t first, const Numbers *strides, Error *error) {
  const char *name = arena_printf(&torch->scratch, error, "%.*s%s", (int)torch->storage_folder.size,
                                  torch->storage_folder.data, storage->key.data);
  if (!name) return false;
  const ZipMember *member = zip_find(&torch->storages, text_of(name));
  if (!member)
    return malformed(error, "its storage '%s' is missing from the file", shown(storage->key).text);
  Extent *extent = zip_member_extent(member, error);
  Piece *piece = extent ? tensor_add_piece(tensor, extent, error) : NULL;
  if (!piece) return false;
  piece->encoding.is_big_endian = torch->is_big_endian;
  piece->crc = extent->expected;
  piece->has_crc = extent->checksum;
  uint64_t promised = multiply_capped(storage->elements, storage->element_size),
           size = tensor->dtype->size;
  if (!tensor_has_values(tensor)) return true;
  if (promised > extent->size)
    return fail(error, FAULT_TRUNCATED,
                "truncated: its storage has %" PRIu64 " of %" PRIu64 " bytes", extent->size,
                promised);
  if (strides->count != tensor->shape.rank)
    return malformed(error, "its strides don't fit its shape");

  uint64_t span = tensor->elements ? shape_span(tensor->shape, strides->items) : 0;
  first = span ? add_capped(first, storage->view_start) : 0;
  if (!range_fits(first, span, promised / size))
    return malformed(
        error, "its offset and strides reach element %" PRIu64 ", outside its storage of %" PRIu64,
        add_capped(first, span - 1), promised / size);
  piece->offset = first * size;
  piece->size = span * size;
  int64_t row_major[MAX_RANK];
  shape_strides(tensor->shape, row_major);
  for (int axis = 0; span && axis < strides->count; axis++)
    if (tensor->shape.dims[axis] > 1 && strides->items[axis] != row_major[axis])
      return (piece->encoding.strides =
                  arena_copy(&torch->checkpoint->arena, strides->items,
                             (size_t)strides->count * sizeof(int64_t), error));
  return true;
}

static bool has_flag(const Pickled *flags, const char *name) {
  const Pickled *flag = pickled_get(flags, name);
  return pickled_is(flag, PICKLE_BOOL) && flag->integer;
}

static bool place_dense(TorchFile *torch, Tensor *tensor, Call call, const TorchStorage *storage,
                        Error *error) {
  Numbers strides;
  uint64_t first;
  if (!read_count(pickled_item(call.arguments, 1), &first))
    return malformed(error, "its offset is not a whole number");
  if (!read_numbers(pickled_item(call.arguments, 3), &strides, error) ||
      !place_view(torch, tensor, storage, first, &strides, error))
    return false;
  // x.conj() and its imaginary part are lazy views.
  const Pickled *flags =
      pickled_item(call.arguments, text_is(call.function, "_rebuild_tensor_v3") ? 7 : 6);
  Piece *piece = tensor->pieces;
  piece->encoding.negates_real = has_flag(flags, "neg");
  piece->encoding.negates_imaginary = piece->encoding.negates_real != has_flag(flags, "conj");
  return !piece->encoding.negates_real || !dtype_is_integer(tensor->dtype) ||
         fail(error, FAULT_UNSUPPORTED, "it is a negated view of integers");
}

static Tensor *mark_undecoded(TorchFile *torch, Tensor *tensor, Error *error) {
  if (!tensor || !tensor_add_range(tensor, torch->file, 0, 0, error)) return NULL;
  tensor->is_undecoded = true;
  tensor->bytes = UNKNOWN_SIZE;
  return tensor;
}

static Tensor *add_dense(TorchFile *torch, Text name, Call call, Error *error) {
  TorchStorage storage;
  Tensor *tensor = add_described(torch, name, dense_dtype(&torch->checkpoint->arena, call, error),
                                 pickled_item(call.arguments, 2), error);
  if (!storage_of(pickled_item(call.arguments, 0), &storage))
    return mark_undecoded(torch, tensor, error);
  return tensor && (place_dense(torch, tensor, call, &storage, error) ||
                    tensor_lose_pieces(tensor, error))
             ? tensor
             : NULL;
}

static Tensor *add_storage(TorchFile *torch, Text name, const TorchStorage *storage, Error *error) {
  const Dtype *dtype = storage->dtype
                           ? storage->dtype
                           : dtype_unknown(&torch->checkpoint->arena, storage->type, error);
  Shape shape = {1, &(int64_t){(int64_t)storage->elements}};
  Tensor *tensor =
      dtype ? checkpoint_add_tensor(torch->checkpoint, name, dtype, shape, error) : NULL;
  return tensor && (place_view(torch, tensor, storage, 0, &(Numbers){1, {1}}, error) ||
                    tensor_lose_pieces(tensor, error))
             ? tensor
             : NULL;
}

// Its parts are (indices..., values, shape[, coalesced]). They become its pieces, to be verified
// and compared.
static Tensor *add_sparse(TorchFile *torch, Text name, const Pickled *parts, Error *error) {
  enum { MOST_PARTS = 3 };
  Piece *pieces = NEW(&torch->checkpoint->arena, Piece, MOST_PARTS, error);
  if (!pieces) return NULL;
  uint32_t count = 0;
  const Dtype *dtype = NULL;
  for (Call call; count < MOST_PARTS && is_dense(call = unwrap(pickled_item(parts, count)));
       count++) {
    const Tensor *part = add_dense(torch, name, call, error);
    if (!part) return NULL;
    checkpoint_keep_tensors(torch->checkpoint, torch->checkpoint->tensors.count - 1);
    if (part->flaw) return fail(error, part->flaw->fault, "%s", part->flaw->message), NULL;
    pieces[count] = *part->pieces;
    dtype = part->dtype;
  }
  if (!dtype) return malformed(error, "it is sparse, but has no values"), NULL;
  Tensor *tensor = mark_undecoded(
      torch, add_described(torch, name, dtype, pickled_item(parts, count), error), error);
  if (!tensor) return NULL;
  tensor->pieces = pieces;
  for (tensor->n_pieces = 0; tensor->n_pieces < count; tensor->n_pieces++)
    pieces[tensor->n_pieces].region.dims = tensor->shape.dims;
  return tensor;
}

static Tensor *add_undecoded(TorchFile *torch, Text name, Call call, Error *error) {
  size_t first = text_is(call.function, "_rebuild_meta_tensor_no_storage") ? 0 : 1;
  const Pickled *shape = pickled_item(call.arguments, first + 1),
                *array = pickled_item(call.arguments, 0);
  if (text_ends(call.function, "_from_numpy"))
    shape = pickled_is(array, PICKLE_OBJECT) ? pickled_item(array->state, 1) : NULL;
  const Dtype *dtype =
      named_dtype(&torch->checkpoint->arena, pickled_item(call.arguments, first), error);
  return mark_undecoded(torch, add_described(torch, name, dtype, shape, error), error);
}

// A weight is a copy if an earlier one, not counting an optimizer's, is the very same view.
static bool assign_role(TorchFile *torch, Tensor *tensor, bool is_optimizer_state, Error *error) {
  if (is_optimizer_state) tensor->role = ROLE_OPTIMIZER;
  if (!tensor_has_values(tensor) || tensor->flaw || tensor->elements == 0) return true;
  const Piece *piece = tensor->pieces;
  size_t rank = (size_t)tensor->shape.rank;
  Buffer key = {0};
  uint64_t place[] = {piece->extent->offset,
                      piece->offset,
                      (uint64_t)(tensor->dtype - dtypes),
                      rank,
                      piece->encoding.negates_real,
                      piece->encoding.negates_imaginary};
  buffer_add(&key, place, sizeof place);
  buffer_add(&key, tensor->shape.dims, rank * sizeof(int64_t));
  if (piece->encoding.strides) buffer_add(&key, piece->encoding.strides, rank * sizeof(int64_t));
  Text kept;
  bool ok = buffer_ok(&key, error);
  if (ok && name_index_find(&torch->views, buffer_text(&key)))
    tensor->role = ROLE_COPY;
  else if (ok && !is_optimizer_state)
    ok = arena_text(&torch->scratch, buffer_text(&key), &kept, error) &&
         name_index_add(&torch->views, &torch->scratch, kept, 0, error);
  buffer_free(&key);
  return ok;
}

bool torch_add_tensor(TorchFile *torch, Text name, const Pickled *value, bool is_optimizer_state,
                      Error *error) {
  Call call = unwrap(value);
  TorchStorage storage;
  Tensor *tensor = storage_of(value, &storage) ? add_storage(torch, name, &storage, error)
                   : is_dense(call)            ? add_dense(torch, name, call, error)
                   : text_starts(call.function, "_rebuild_sparse")
                       ? add_sparse(torch, name, pickled_item(call.arguments, 1), error)
                       : add_undecoded(torch, name, call, error);
  if (!tensor) error_blame(error, torch->checkpoint->name, name);
  return tensor && assign_role(torch, tensor, is_optimizer_state, error);
}
