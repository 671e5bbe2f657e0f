#include "format/pytorch/tensor.h"

// The calls, and the places of their arguments.
//
//   _rebuild_tensor[_v2](storage, offset, shape, strides[, requires_grad, hooks[, flags]])
//   _rebuild_tensor_v3(storage, offset, shape, strides, requires_grad, hooks, dtype[, flags])
//   _rebuild_qtensor(storage, offset, shape, strides, quantizer, requires_grad, hooks)
enum { DENSE_STORAGE, DENSE_OFFSET, DENSE_SHAPE, DENSE_STRIDES };
enum { V2_FLAGS = 6, V3_DTYPE = 6, V3_FLAGS = 7 };
//   _rebuild_sparse[_csr]_tensor(layout, (indices..., values, shape[, is_coalesced]))
enum { SPARSE_PARTS = 1, MOST_SPARSE_TENSORS = 3 };
//   _rebuild_from_type[_v2](function, type, its arguments, attributes)
//   _rebuild_parameter_with_state(tensor, requires_grad, hooks, attributes)
enum { WRAPPED = 0, WRAPPED_ARGUMENTS = 2, WRAPPER_ATTRIBUTES = 3, MOST_WRAPPERS = 8 };

// A function of torch's and its arguments, with any wrappers taken off.
typedef struct {
  Text function; // empty if the value is no such call
  const Pickled *arguments;
  const Pickled *attributes;
} Call;

static bool is_torch_global(const Pickled *value) {
  return pickled_is(value, PICKLE_GLOBAL) && text_starts(value->text, "torch.");
}

static Call unwrap(const Pickled *value) {
  static const char *const wrappers[] = {"_rebuild_parameter", "_rebuild_parameter_with_state",
                                         "Parameter", "_rebuild_device_tensor_from_cpu_tensor",
                                         NULL};
  Call call = {.function = TEXT("")};
  if (!pickled_is(value, PICKLE_OBJECT)) return call;
  const Pickled *function = value->callable;
  call.arguments = value->arguments;
  for (int depth = 0; depth < MOST_WRAPPERS && is_torch_global(function); depth++) {
    Text name = pickled_last_word(function);
    const Pickled *wrapped = pickled_item(call.arguments, WRAPPED);
    bool is_subclass = text_starts(name, "_rebuild_from_type");
    if (is_subclass || text_ends(name, "_with_state"))
      call.attributes = pickled_item(call.arguments, WRAPPER_ATTRIBUTES);
    if (is_subclass) {
      function = wrapped;
      call.arguments = pickled_item(call.arguments, WRAPPED_ARGUMENTS);
    } else if (pickled_is(wrapped, PICKLE_OBJECT) && text_is_any(name, wrappers)) {
      function = wrapped->callable;
      call.arguments = wrapped->arguments;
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

static bool is_v3(Call call) { return text_is(call.function, "_rebuild_tensor_v3"); }

static bool storage_of(const Pickled *value, TorchStorage *storage) {
  *storage = (TorchStorage){.type = TEXT("")};
  return pickled_is(value, PICKLE_PERSISTENT) && torch_read_storage(value->arguments, storage);
}

bool torch_is_tensor(const Pickled *value) {
  static const char *const undecoded[] = {"_rebuild_sparse_tensor",
                                          "_rebuild_sparse_csr_tensor",
                                          "_rebuild_meta_tensor_no_storage",
                                          "_rebuild_wrapper_subclass",
                                          "_rebuild_device_tensor_from_numpy",
                                          NULL};
  TorchStorage storage;
  if (storage_of(value, &storage)) return true;
  Call call = unwrap(value);
  return is_dense(call) || text_is_any(call.function, undecoded);
}

Pickled *torch_attributes(const Pickled *tensor) { return (Pickled *)unwrap(tensor).attributes; }

static bool read_numbers(const Pickled *list, Numbers *numbers, Error *error) {
  if (text_is(pickled_maker(list), "torch.Size")) list = pickled_item(list->arguments, 0);
  if (!pickled_is(list, PICKLE_LIST)) return malformed(error, "it has no shape, or no strides");
  if (!rank_allowed(list->items.count, error)) return false;
  numbers->count = (int)list->items.count;
  for (int i = 0; i < numbers->count; i++)
    if (!pickled_count(list->items.items[i], (uint64_t *)&numbers->items[i]))
      return malformed(error, "its shape and strides must be whole numbers, none negative");
  return true;
}

// From a global such as torch.float32.
static const Dtype *named_dtype(TorchFile *torch, const Pickled *global, Error *error) {
  Text name = pickled_last_word(global);
  const Dtype *dtype = dtype_named(name);
  if (dtype && dtype_is_number(dtype)) return dtype;
  return dtype_unknown(&torch->checkpoint->arena, name, error);
}

static const Dtype *storage_dtype(TorchFile *torch, const TorchStorage *storage, Error *error) {
  if (storage->dtype) return storage->dtype;
  return dtype_unknown(&torch->checkpoint->arena, storage->type, error);
}

static Tensor *add_described(TorchFile *torch, Text name, const Dtype *dtype, const Pickled *shape,
                             Error *error) {
  Numbers dims;
  if (!read_numbers(shape, &dims, error)) return NULL;
  return checkpoint_add_tensor(torch->checkpoint, name, dtype, numbers_shape(&dims), error);
}

static Tensor *add_undecoded(TorchFile *torch, Text name, const Dtype *dtype, const Pickled *shape,
                             Error *error) {
  Tensor *tensor = add_described(torch, name, dtype, shape, error);
  if (!tensor || !tensor_add_range(tensor, torch->range->file, torch->range->offset, 0, error))
    return NULL;
  tensor->is_undecoded = true;
  tensor->bytes = UNKNOWN_SIZE;
  return tensor;
}

static bool has_flag(const Pickled *flags, const char *name) {
  const Pickled *flag = pickled_get(flags, name);
  return pickled_is(flag, PICKLE_BOOL) && flag->integer;
}

static bool place_dense(TorchFile *torch, Tensor *tensor, Call call, const TorchStorage *storage,
                        Error *error) {
  uint64_t first;
  if (!pickled_count(pickled_item(call.arguments, DENSE_OFFSET), &first))
    return malformed(error, "its offset is not a whole number");
  Numbers strides;
  if (!read_numbers(pickled_item(call.arguments, DENSE_STRIDES), &strides, error)) return false;
  if (!torch_place_view(torch, tensor, storage, first, &strides, error)) return false;

  // x.conj() and its imaginary part are lazy views.
  const Pickled *flags = pickled_item(call.arguments, is_v3(call) ? V3_FLAGS : V2_FLAGS);
  bool is_negated = has_flag(flags, "neg"), is_conjugated = has_flag(flags, "conj");
  tensor->pieces->encoding.negates_real = is_negated;
  tensor->pieces->encoding.negates_imaginary = is_negated != is_conjugated;
  if (is_negated && dtype_is_integer(tensor->dtype))
    return fail(error, FAULT_UNSUPPORTED, "it is a negated view of integers");
  return true;
}

static Tensor *add_dense(TorchFile *torch, Text name, Call call, Error *error) {
  TorchStorage storage;
  bool has_storage = storage_of(pickled_item(call.arguments, DENSE_STORAGE), &storage);
  const Dtype *dtype = is_v3(call)
                           ? named_dtype(torch, pickled_item(call.arguments, V3_DTYPE), error)
                           : storage_dtype(torch, &storage, error);
  if (!dtype) return NULL;
  const Pickled *shape = pickled_item(call.arguments, DENSE_SHAPE);
  if (!has_storage) return add_undecoded(torch, name, dtype, shape, error);
  Tensor *tensor = add_described(torch, name, dtype, shape, error);
  if (!tensor) return NULL;
  if (place_dense(torch, tensor, call, &storage, error)) return tensor;
  return tensor_lose_pieces(tensor, error) ? tensor : NULL;
}

// A storage that was saved by itself is listed as a vector.
static Tensor *add_storage(TorchFile *torch, Text name, const TorchStorage *storage, Error *error) {
  const Dtype *dtype = storage_dtype(torch, storage, error);
  if (!dtype) return NULL;
  Shape shape = {1, &(int64_t){(int64_t)storage->elements}};
  Tensor *tensor = checkpoint_add_tensor(torch->checkpoint, name, dtype, shape, error);
  if (!tensor) return NULL;
  Numbers strides = {.count = 1, .items = {1}};
  if (torch_place_view(torch, tensor, storage, 0, &strides, error)) return tensor;
  return tensor_lose_pieces(tensor, error) ? tensor : NULL;
}

// Describes a dense tensor inside a sparse one, without leaving it in the listing.
static const Tensor *describe_part(TorchFile *torch, Text name, Call call, Error *error) {
  const Tensor *part = add_dense(torch, name, call, error);
  if (!part) return NULL;
  checkpoint_keep_tensors(torch->checkpoint, torch->checkpoint->tensors.count - 1);
  if (!part->flaw) return part;
  error_set(error, part->flaw->fault, "%s", part->flaw->message);
  return NULL;
}

// Its indices and values become its pieces, to be verified and compared.
static Tensor *add_sparse(TorchFile *torch, Text name, const Pickled *parts, Error *error) {
  Piece *pieces = NEW(&torch->checkpoint->arena, Piece, MOST_SPARSE_TENSORS, error);
  if (!pieces) return NULL;
  uint32_t count = 0;
  const Dtype *dtype = NULL; // of the last part, which is the values
  for (; count < MOST_SPARSE_TENSORS; count++) {
    Call call = unwrap(pickled_item(parts, count));
    if (!is_dense(call)) break;
    const Tensor *part = describe_part(torch, name, call, error);
    if (!part) return NULL;
    pieces[count] = *part->pieces;
    dtype = part->dtype;
  }
  if (!dtype) {
    error_set(error, FAULT_MALFORMED, "it is sparse, but has no values");
    return NULL;
  }
  Tensor *tensor = add_undecoded(torch, name, dtype, pickled_item(parts, count), error);
  if (!tensor) return NULL;
  for (uint32_t i = 0; i < count; i++) pieces[i].region.dims = tensor->shape.dims;
  tensor->pieces = pieces;
  tensor->n_pieces = count;
  return tensor;
}

//   _rebuild_meta_tensor_no_storage(dtype, shape, ...)
//   _rebuild_wrapper_subclass(class, dtype, shape, ...)
//   _rebuild_device_tensor_from_numpy(array, dtype, ...), the array's state being (version, shape,
//   ...)
static Tensor *add_storageless(TorchFile *torch, Text name, Call call, Error *error) {
  size_t dtype_at = text_is(call.function, "_rebuild_meta_tensor_no_storage") ? 0 : 1;
  const Pickled *shape = pickled_item(call.arguments, dtype_at + 1);
  if (text_ends(call.function, "_from_numpy")) {
    const Pickled *array = pickled_item(call.arguments, 0);
    shape = pickled_is(array, PICKLE_OBJECT) ? pickled_item(array->state, 1) : NULL;
  }
  const Dtype *dtype = named_dtype(torch, pickled_item(call.arguments, dtype_at), error);
  return dtype ? add_undecoded(torch, name, dtype, shape, error) : NULL;
}

static Tensor *add_any(TorchFile *torch, Text name, const Pickled *value, Error *error) {
  TorchStorage storage;
  if (storage_of(value, &storage)) return add_storage(torch, name, &storage, error);
  Call call = unwrap(value);
  if (is_dense(call)) return add_dense(torch, name, call, error);
  if (text_starts(call.function, "_rebuild_sparse"))
    return add_sparse(torch, name, pickled_item(call.arguments, SPARSE_PARTS), error);
  return add_storageless(torch, name, call, error);
}

// Two tensors get the same bytes if they are the very same view of one storage.
static void describe_view(Buffer *key, const Tensor *tensor) {
  const Piece *piece = tensor->pieces;
  size_t rank = (size_t)tensor->shape.rank;
  uint64_t view[] = {(uintptr_t)piece->extent,     piece->offset,
                     (uintptr_t)tensor->dtype,     rank,
                     piece->encoding.negates_real, piece->encoding.negates_imaginary};
  key->size = 0;
  buffer_add(key, view, sizeof view);
  buffer_add(key, tensor->shape.dims, rank * sizeof(int64_t));
  if (piece->encoding.strides) buffer_add(key, piece->encoding.strides, rank * sizeof(int64_t));
}

// A weight is a copy if an earlier one, not counting an optimizer's, is the same view.
static bool assign_role(TorchFile *torch, Tensor *tensor, bool is_optimizer_state, Error *error) {
  if (is_optimizer_state) tensor->role = ROLE_OPTIMIZER;
  if (!tensor_has_values(tensor) || tensor->flaw || tensor->elements == 0) return true;
  describe_view(&torch->key, tensor);
  if (!buffer_ok(&torch->key, error)) return false;
  Text view = buffer_text(&torch->key);
  if (name_index_find(&torch->views, view)) {
    tensor->role = ROLE_COPY;
    return true;
  }
  if (is_optimizer_state) return true;
  return arena_text(&torch->scratch, view, &view, error) &&
         name_index_add(&torch->views, &torch->scratch, view, 0, error);
}

bool torch_add_tensor(TorchFile *torch, Text name, const Pickled *value, bool is_optimizer_state,
                      Error *error) {
  Tensor *tensor = add_any(torch, name, value, error);
  if (tensor) return assign_role(torch, tensor, is_optimizer_state, error);
  error_blame(error, torch->checkpoint->name, name);
  return false;
}
