#include "format/pytorch/tensor.h"

#include "format/pytorch/array.h"
#include "format/pytorch/quantized.h"
#include "format/pytorch/stored_form.h"

// The calls, and the places of their arguments.
//
//   _rebuild_tensor[_v2](storage, offset, shape, strides[, requires_grad, hooks[, flags]])
//   _rebuild_tensor_v3(storage, offset, shape, strides, requires_grad, hooks, dtype[, flags])
//   _rebuild_qtensor(storage, offset, shape, strides, quantizer, requires_grad, hooks)
enum { DENSE_STORAGE, DENSE_OFFSET, DENSE_SHAPE, DENSE_STRIDES };
enum { V2_FLAGS = 6, V3_DTYPE = 6, V3_FLAGS = 7, QUANTIZER = 4 };
//   _rebuild_sparse[_csr]_tensor(layout, (indices..., values, shape[, is_coalesced]))
//   in TorchScript: (layout, shape, requires_grad, indices..., values, hooks)
enum { SPARSE_LAYOUT = 0, SPARSE_PARTS = 1, SCRIPT_SPARSE_SHAPE = 1, SCRIPT_SPARSE_PARTS = 3 };
//   _rebuild_nested_tensor(values, shapes, strides, offsets)
//   _rebuild_njt({"values": ..., "offsets": ..., "lengths": ...})
enum { MOST_PARTS = 4 };
//   _rebuild_meta_tensor_no_storage(dtype, shape, ...)
//   _rebuild_wrapper_subclass(class, dtype, shape, ...)
enum { META_DTYPE = 0, SUBCLASS_CLASS = 0, SUBCLASS_DTYPE = 1, SUBCLASS_SHAPE = 2 };
//   _rebuild_device_tensor_from_numpy(array, ...)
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

static Call remove_wrappers(const Pickled *value) {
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

static bool is_quantized(Call call) { return text_is(call.function, "_rebuild_qtensor"); }

static bool is_dense(Call call) {
  return text_starts(call.function, "_rebuild_tensor") || is_quantized(call);
}

static bool is_dtensor(Call call) {
  if (!text_is(call.function, "_rebuild_wrapper_subclass")) return false;
  return text_is(pickled_last_word(pickled_item(call.arguments, SUBCLASS_CLASS)), "DTensor");
}

// With __slots__, an object's attributes are the second of a pair.
static const Pickled *attribute_in(const Pickled *state, const char *name) {
  const Pickled *slots = pickled_item(state, 1);
  return pickled_get(slots ? slots : state, name);
}

// A DTensor stands for the part of it that this rank saved.
static Call unwrap(const Pickled *value) {
  Call call = remove_wrappers(value);
  if (!is_dtensor(call)) return call;
  Call local = remove_wrappers(attribute_in(call.attributes, "_local_tensor"));
  if (local.function.size) return local;
  return call;
}

// Under any other placement, such as Partial, the ranks' values are yet to be combined.
static bool holds_final_values(Call dtensor) {
  static const char *const kinds[] = {"Replicate", "Shard", "_StridedShard", NULL};
  const Pickled *spec = attribute_in(dtensor.attributes, "_spec");
  if (!pickled_is(spec, PICKLE_OBJECT)) return false;
  const Pickled *placements = attribute_in(spec->state, "placements");
  if (!pickled_is(placements, PICKLE_LIST) || placements->items.count > MAX_RANK) return false;
  for (size_t i = 0; i < placements->items.count; i++) {
    const Pickled *placement = placements->items.items[i];
    if (!pickled_is(placement, PICKLE_OBJECT)) return false;
    if (!text_is_any(pickled_last_word(placement->callable), kinds)) return false;
  }
  return true;
}

// Whether it is a DTensor of which other ranks hold something that this one lacks.
static bool is_share(const Pickled *value, const Tensor *local) {
  Call call = remove_wrappers(value);
  if (!is_dtensor(call)) return false;
  Numbers whole;
  Error ignored;
  if (!torch_read_numbers(pickled_item(call.arguments, SUBCLASS_SHAPE), &whole, &ignored))
    return true;
  return !shape_equal(numbers_shape(&whole), local->shape) || !holds_final_values(call);
}

static bool is_nested(Call call) {
  return text_is(call.function, "_rebuild_nested_tensor") || text_is(call.function, "_rebuild_njt");
}

// NULL unless the tensor was saved as a NumPy array, as those of some devices are.
static const Pickled *array_behind(Call call) {
  static const char *const functions[] = {"_rebuild_device_tensor_from_numpy",
                                          "_rebuild_xla_tensor", NULL};
  if (!text_is_any(call.function, functions)) return NULL;
  const Pickled *array = pickled_item(call.arguments, 0);
  return pickled_is_array(array) ? array : NULL;
}

static bool is_v3(Call call) { return text_is(call.function, "_rebuild_tensor_v3"); }

bool torch_is_tensor(const Pickled *value) {
  static const char *const undecoded[] = {"_rebuild_sparse_tensor", "_rebuild_sparse_csr_tensor",
                                          "_rebuild_meta_tensor_no_storage",
                                          "_rebuild_wrapper_subclass", NULL};
  TorchStorage storage;
  if (value->kind != PICKLE_OBJECT) return torch_read_storage(value, &storage);
  Call call = unwrap(value);
  if (call.function.size == 0) return pickled_is_array(value);
  if (is_dense(call) || is_nested(call) || array_behind(call)) return true;
  return text_is_any(call.function, undecoded);
}

Pickled *torch_attributes(const Pickled *tensor) {
  if (pickled_is_array(tensor)) return array_contents(tensor);
  Call call = unwrap(tensor);
  return is_nested(call) ? NULL : (Pickled *)call.attributes;
}

Pickled *torch_former_parts(const Pickled *tensor) {
  Call outer = remove_wrappers(tensor);
  if (is_nested(outer)) return tensor->arguments;
  if (!text_is(outer.function, "_rebuild_wrapper_subclass")) return NULL;
  bool has_local_part = !text_equal(unwrap(tensor).function, outer.function);
  return has_local_part ? (Pickled *)outer.attributes : NULL;
}

static Tensor *add_undecoded(TorchFile *torch, Text name, const Dtype *dtype, Shape shape,
                             Error *error) {
  Tensor *tensor = checkpoint_add_tensor(torch->checkpoint, name, dtype, shape, error);
  return tensor && torch_leave_undecoded(torch, tensor, error) ? tensor : NULL;
}

static bool has_flag(const Pickled *flags, const char *name) {
  if (text_is(pickled_maker(flags), "torch.jit._pickle.restore_type_tag"))
    flags = pickled_item(flags->arguments, 0);
  const Pickled *flag = pickled_get(flags, name);
  return pickled_is(flag, PICKLE_BOOL) && flag->integer;
}

// Which of a storage's elements a tensor has.
typedef struct {
  Text dtype_name;
  Numbers dims, strides;
  uint64_t first;
} View;

static bool read_placement(Call call, View *view, Error *error) {
  if (!pickled_count(pickled_item(call.arguments, DENSE_OFFSET), &view->first))
    return malformed(error, "its offset is not a whole number");
  return torch_read_numbers(pickled_item(call.arguments, DENSE_STRIDES), &view->strides, error);
}

static int64_t doubled(int64_t number) { return number > INT64_MAX / 2 ? INT64_MAX : 2 * number; }

// torch counts pairs of float4s along the last axis. We count each, as safetensors does, unless
// the pairs of a row are not neighbours, which no strides could then express.
static void split_float4_pairs(View *view) {
  if (!text_equal_folded(view->dtype_name, TEXT("float4_e2m1fn_x2"))) return;
  if (view->strides.count != view->dims.count) return;
  if (view->dims.count == 0) view->dims = view->strides = (Numbers){1, {1}};
  int last = view->dims.count - 1;
  if (view->dims.items[last] > 1 && view->strides.items[last] != 1) return;
  view->dtype_name = text_of(DTYPE(FLOAT4_E2M1FN)->name);
  view->first = multiply_capped(view->first, 2);
  view->dims.items[last] = doubled(view->dims.items[last]);
  for (int axis = 0; axis < last; axis++)
    view->strides.items[axis] = doubled(view->strides.items[axis]);
  view->strides.items[last] = 1;
}

static VectorReader describe_vector;

static bool place_dense(TorchFile *torch, Tensor *tensor, Call call, const TorchStorage *storage,
                        const View *view, Error *error) {
  if (!torch_place_view(torch, tensor, storage, view->first, &view->strides, error)) return false;
  if (is_quantized(call))
    return torch_read_quantizer(torch, tensor, pickled_item(call.arguments, QUANTIZER),
                                describe_vector, error);

  // x.conj() and its imaginary part are lazy views.
  const Pickled *flags = pickled_item(call.arguments, is_v3(call) ? V3_FLAGS : V2_FLAGS);
  bool is_negated = has_flag(flags, "neg"), is_conjugated = has_flag(flags, "conj");
  tensor->pieces->encoding.negates_real = is_negated;
  tensor->pieces->encoding.negates_imaginary = is_negated != is_conjugated;
  if (is_negated && dtype_is_integer(tensor->dtype))
    return fail(error, FAULT_UNSUPPORTED, "it is a negated view of integers");
  return tensor_has_values(tensor) ||
         torch_set_stored_form(tensor, NULL, &(const Tensor *){tensor}, 1, error);
}

static Tensor *add_dense(TorchFile *torch, Text name, Call call, Error *error) {
  TorchStorage storage;
  bool has_storage = torch_read_storage(pickled_item(call.arguments, DENSE_STORAGE), &storage);
  View view;
  view.dtype_name = storage.dtype_name;
  if (is_v3(call)) view.dtype_name = pickled_last_word(pickled_item(call.arguments, V3_DTYPE));
  if (!torch_read_numbers(pickled_item(call.arguments, DENSE_SHAPE), &view.dims, error))
    return NULL;
  // A failure here is the tensor's flaw, and stays in `error` until there is a tensor.
  bool is_placed = read_placement(call, &view, error);
  if (is_placed) split_float4_pairs(&view);
  const Dtype *dtype = torch_dtype(torch, view.dtype_name, error);
  if (!dtype) return NULL;
  Shape shape = numbers_shape(&view.dims);
  if (!has_storage || storage.is_meta) return add_undecoded(torch, name, dtype, shape, error);
  Tensor *tensor = checkpoint_add_tensor(torch->checkpoint, name, dtype, shape, error);
  if (!tensor) return NULL;
  if (is_placed && place_dense(torch, tensor, call, &storage, &view, error)) return tensor;
  return tensor_lose_pieces(tensor, error) ? tensor : NULL;
}

// A storage that was saved by itself is listed as a vector.
static Tensor *add_storage(TorchFile *torch, Text name, const TorchStorage *storage, Error *error) {
  const Dtype *dtype = torch_dtype(torch, storage->dtype_name, error);
  if (!dtype) return NULL;
  Shape shape = {1, &(int64_t){(int64_t)storage->elements}};
  Tensor *tensor = checkpoint_add_tensor(torch->checkpoint, name, dtype, shape, error);
  if (!tensor) return NULL;
  Numbers strides = {.count = 1, .items = {1}};
  if (torch_place_view(torch, tensor, storage, 0, &strides, error)) return tensor;
  return tensor_lose_pieces(tensor, error) ? tensor : NULL;
}

// Describes a dense tensor inside another, without leaving it in the listing.
static Tensor *describe_part(TorchFile *torch, Text name, Call call, Error *error) {
  Tensor *part = add_dense(torch, name, call, error);
  if (part) checkpoint_keep_tensors(torch->checkpoint, torch->checkpoint->tensors.count - 1);
  return part;
}

static Tensor *describe_vector(TorchFile *torch, Text name, const Pickled *value, Error *error) {
  Call call = unwrap(value);
  if (is_dense(call) && !is_quantized(call)) return describe_part(torch, name, call, error);
  error_set(error, FAULT_MALFORMED, "its scales or zero points are not a plain tensor");
  return NULL;
}

// The dense tensors that a sparse or a nested one is made of.
typedef struct {
  const Tensor *items[MOST_PARTS];
  uint32_t count;
} Parts;

// Adds the value, if it is a dense tensor.
static bool add_part(TorchFile *torch, Text name, const Pickled *value, Parts *parts,
                     Error *error) {
  Call call = unwrap(value);
  if (!is_dense(call)) return true;
  const Tensor *part = describe_part(torch, name, call, error);
  if (!part) return false;
  parts->items[parts->count++] = part;
  return true;
}

// Those that follow each other in the list, from item `first`. There must be one.
static bool add_parts(TorchFile *torch, Text name, const Pickled *list, size_t first, Parts *parts,
                      Error *error) {
  for (size_t i = 0; i < MOST_PARTS && parts->count == i; i++)
    if (!add_part(torch, name, pickled_item(list, first + i), parts, error)) return false;
  return parts->count > 0 || malformed(error, "it is sparse or nested, but has no values");
}

// The parts become its pieces, to be verified and compared.
static Tensor *add_composite(TorchFile *torch, Text name, const Dtype *dtype, Shape shape,
                             const Parts *parts, Error *error) {
  Tensor *tensor = add_undecoded(torch, name, dtype, shape, error);
  Piece *pieces = tensor ? NEW(&torch->checkpoint->arena, Piece, parts->count, error) : NULL;
  if (!pieces) return NULL;
  tensor->pieces = pieces;
  tensor->n_pieces = 0;
  for (uint32_t i = 0; i < parts->count; i++) {
    tensor->flaw = parts->items[i]->flaw;
    if (tensor->flaw) return tensor;
    pieces[i] = *parts->items[i]->pieces;
    pieces[i].region.dims = tensor->shape.dims;
  }
  tensor->n_pieces = parts->count;
  return tensor;
}

static Tensor *add_sparse(TorchFile *torch, Text name, Call call, Error *error) {
  bool is_script = pickled_is(pickled_item(call.arguments, 0), PICKLE_INT);
  const Pickled *list = is_script ? call.arguments : pickled_item(call.arguments, SPARSE_PARTS);
  Parts parts = {0};
  if (!add_parts(torch, name, list, is_script ? SCRIPT_SPARSE_PARTS : 0, &parts, error))
    return NULL;
  Numbers dims;
  const Pickled *shape = pickled_item(list, is_script ? SCRIPT_SPARSE_SHAPE : parts.count);
  if (!torch_read_numbers(shape, &dims, error)) return NULL;
  const Tensor *values = parts.items[parts.count - 1];
  Tensor *tensor = add_composite(torch, name, values->dtype, numbers_shape(&dims), &parts, error);
  if (!tensor) return NULL;
  const Pickled *layout = pickled_item(call.arguments, SPARSE_LAYOUT);
  return torch_set_stored_form(tensor, layout, parts.items, parts.count, error) ? tensor : NULL;
}

static bool add_jagged_parts(TorchFile *torch, Text name, const Pickled *dict, Parts *parts,
                             Error *error) {
  if (!add_part(torch, name, pickled_get(dict, "values"), parts, error)) return false;
  if (parts->count == 0) return malformed(error, "it is nested, but has no values");
  return add_part(torch, name, pickled_get(dict, "offsets"), parts, error) &&
         add_part(torch, name, pickled_get(dict, "lengths"), parts, error);
}

// It has no one shape, so it takes that of its values as they are stored.
static Tensor *add_nested(TorchFile *torch, Text name, Call call, Error *error) {
  Parts parts = {0};
  bool ok = text_is(call.function, "_rebuild_njt")
                ? add_jagged_parts(torch, name, pickled_item(call.arguments, 0), &parts, error)
                : add_parts(torch, name, call.arguments, 0, &parts, error);
  if (!ok) return NULL;
  const Tensor *values = parts.items[0];
  return add_composite(torch, name, values->dtype, values->shape, &parts, error);
}

static Tensor *add_storageless(TorchFile *torch, Text name, Call call, Error *error) {
  bool is_meta = text_is(call.function, "_rebuild_meta_tensor_no_storage");
  size_t dtype_at = is_meta ? META_DTYPE : SUBCLASS_DTYPE;
  Numbers dims;
  if (!torch_read_numbers(pickled_item(call.arguments, dtype_at + 1), &dims, error)) return NULL;
  Text dtype_name = pickled_last_word(pickled_item(call.arguments, dtype_at));
  const Dtype *dtype = torch_dtype(torch, dtype_name, error);
  return dtype ? add_undecoded(torch, name, dtype, numbers_shape(&dims), error) : NULL;
}

static Tensor *add_any(TorchFile *torch, Text name, const Pickled *value, Error *error) {
  TorchStorage storage;
  if (torch_read_storage(value, &storage)) return add_storage(torch, name, &storage, error);
  Call call = unwrap(value);
  if (is_dense(call)) return add_dense(torch, name, call, error);
  if (pickled_is_array(value)) return array_add_tensor(torch, name, value, error);
  if (array_behind(call)) return array_add_tensor(torch, name, array_behind(call), error);
  if (is_nested(call)) return add_nested(torch, name, call, error);
  if (text_starts(call.function, "_rebuild_sparse")) return add_sparse(torch, name, call, error);
  return add_storageless(torch, name, call, error);
}

// Two tensors get the same bytes if they are the very same view of one storage.
static void describe_view(Buffer *key, const Tensor *tensor, const Pickled *value) {
  key->size = 0;
  // Python may share the bytes of small arrays that are only equal.
  if (pickled_is_array(value)) {
    buffer_add_le(key, (uintptr_t)value, sizeof(uintptr_t));
    return;
  }
  const Piece *piece = tensor->pieces;
  size_t rank = (size_t)tensor->shape.rank;
  uint64_t view[] = {(uintptr_t)piece->extent,     piece->offset,
                     (uintptr_t)tensor->dtype,     rank,
                     piece->encoding.negates_real, piece->encoding.negates_imaginary};
  buffer_add(key, view, sizeof view);
  buffer_add(key, tensor->shape.dims, rank * sizeof(int64_t));
  if (piece->encoding.strides) buffer_add(key, piece->encoding.strides, rank * sizeof(int64_t));
}

// A weight is a copy if an earlier one, not counting an optimizer's, is the same view.
static bool assign_role(TorchFile *torch, Tensor *tensor, const Pickled *value, Role role,
                        Error *error) {
  tensor->role = role;
  if (!tensor_has_values(tensor) || tensor->flaw || tensor->elements == 0) return true;
  describe_view(&torch->key, tensor, value);
  if (!buffer_ok(&torch->key, error)) return false;
  Text view = buffer_text(&torch->key);
  const NameEntry *earlier = name_index_find(&torch->views, view);
  if (earlier) {
    tensor->role = ROLE_COPY;
    tensor->original = torch->checkpoint->tensors.items[earlier->value];
    return true;
  }
  if (role != ROLE_UNSET) return true;
  return arena_text(&torch->scratch, view, &view, error) &&
         name_index_add(&torch->views, &torch->scratch, view, torch->checkpoint->tensors.count - 1,
                        error);
}

bool torch_add_tensor(TorchFile *torch, Text name, const Pickled *value, Role role, Error *error) {
  Tensor *tensor = add_any(torch, name, value, error);
  if (!tensor) {
    error_blame(error, torch->checkpoint->name, name);
    return false;
  }
  tensor->is_share = is_share(value, tensor);
  return assign_role(torch, tensor, value, role, error);
}
