#include "write/blob.h"

#include <stdio.h>

#include "format/numpy/npy.h"
#include "format/tensorflow/tensorproto.h"
#include "kernel/decode.h"
#include "ops/derived.h"
#include "read/content.h"

static bool check_fits(const Tensor *tensor, uint64_t size, uint64_t limit, Error *error) {
  if (size <= limit) return true;
  error_set(
      error, FAULT_LIMIT,
      "its %" PRIu64 " bytes are over SQLite's limit of %" PRIu64
      " for a blob. Its `hash`, tensor_stats, tensor_diff, "
      "tensor_values and tensor_write work at any size, and tensor_slice(ref, ...) gives a part",
      size, limit);
  return blame_tensor(tensor, error);
}

static bool can_give(const Tensor *tensor, Error *error) {
  if (!tensor->withheld) return true;
  error_set(error, FAULT_UNSUPPORTED, "%s", tensor->withheld);
  return blame_tensor(tensor, error);
}

// Damage is reported before size, which may be all that is damaged.
static bool size_of(Tensor *tensor, uint64_t *size, Error *error) {
  return tensor_prepare(tensor, error) && tensor_size(tensor, size, error);
}

bool encode_data(Tensor *tensor, uint64_t limit, Buffer *out, bool *exists, Error *error) {
  uint64_t size;
  *exists = tensor_has_values(tensor);
  if (!*exists) return can_give(tensor, error);
  if (!size_of(tensor, &size, error) || !check_fits(tensor, size, limit, error)) return false;
  return tensor_load(tensor, out, error);
}

// The narrowest common type that holds every value.
static const Dtype *widened(const Dtype *dtype) {
  if (dtype->kind == KIND_COMPLEX) return DTYPE(COMPLEX64);
  if (!dtype_is_integer(dtype)) return DTYPE(FLOAT32);
  if (dtype->kind == KIND_UNSIGNED) return dtype->size == 1 ? DTYPE(UINT8) : DTYPE(UINT16);
  if (dtype->size == 1) return DTYPE(INT8);
  return dtype->size == 2 ? DTYPE(INT16) : DTYPE(INT32);
}

typedef bool HeadWriter(Buffer *out, const Tensor *tensor, uint64_t size, Error *error);

static bool encode_with_head(Tensor *tensor, HeadWriter *add_head, uint64_t limit, Buffer *out,
                             Error *error) {
  uint64_t size, start = out->size;
  if (!size_of(tensor, &size, error)) return false;
  if (!add_head(out, tensor, size, error)) return false;
  if (!check_fits(tensor, out->size - start + size, limit, error)) return false;
  return tensor_load(tensor, out, error);
}

static bool encode_widened(Tensor *tensor, HeadWriter *add_head, uint64_t limit, Buffer *out,
                           Error *error) {
  Checkpoint *holder = checkpoint_new(tensor->owner->snapshot, tensor->owner->name, error);
  if (!holder) return false;
  Tensor *cast = cast_to(holder, tensor, widened(tensor->dtype), error);
  bool ok = cast && encode_with_head(cast, add_head, limit, out, error);
  checkpoint_release(holder);
  return ok;
}

bool encode_proto(Tensor *tensor, uint64_t limit, Buffer *out, bool *exists, Error *error) {
  *exists = tensor_has_elements(tensor);
  if (!*exists) return can_give(tensor, error);
  if (!tf_parses(tensor->dtype))
    return encode_widened(tensor, tensorproto_add_head, limit, out, error);
  return encode_with_head(tensor, tensorproto_add_head, limit, out, error);
}

static bool add_npy_head(Buffer *out, const Tensor *tensor, uint64_t size, Error *error) {
  (void)size;
  npy_add_header(out, tensor->dtype->npy, tensor->shape);
  return buffer_ok(out, error);
}

// NumPy's byte strings all have one width, and are padded with NULs.
typedef struct {
  uint64_t width, left;
  char *next, *at;
  bool would_lose; // a string ends in a NUL, which NumPy would take for padding
} Padder;

static bool note_width(void *padder, uint64_t length, Error *error) {
  (void)error;
  ((Padder *)padder)->width = max_u64(((Padder *)padder)->width, length);
  return true;
}

static bool start_string(void *context, uint64_t length, Error *error) {
  Padder *padder = context;
  padder->left = length;
  padder->at = padder->next;
  padder->next += padder->width;
  return length <= padder->width ||
         fail(error, FAULT_CHANGED, "it was changed while it was being read");
}

static bool add_to_string(void *context, const void *bytes, size_t size, Error *error) {
  (void)error;
  Padder *padder = context;
  memcpy(padder->at, bytes, size);
  padder->at += size;
  padder->left -= size;
  padder->would_lose |= !padder->left && !padder->at[-1];
  return true;
}

static bool encode_npy_strings(Tensor *tensor, uint64_t limit, Buffer *out, bool *exists,
                               Error *error) {
  Padder padder = {.width = 1};
  if (!tensor_each_string(tensor, 0, tensor->elements,
                          (StringVisitor){.length = note_width, .context = &padder}, error))
    return false;
  char code[24];
  snprintf(code, sizeof code, "|S%" PRIu64, padder.width);
  uint64_t start = out->size, size = multiply_capped(padder.width, tensor->elements);
  npy_add_header(out, code, tensor->shape);
  if (!check_fits(tensor, add_capped(size, out->size - start), limit, error)) return false;
  padder.next = buffer_extend(out, size);
  if (!padder.next) return fail_memory(error);
  memset(padder.next, 0, size);
  bool ok = tensor_each_string(tensor, 0, tensor->elements,
                               (StringVisitor){start_string, add_to_string, &padder}, error);
  *exists = !padder.would_lose;
  return ok;
}

bool encode_npy(Tensor *tensor, uint64_t limit, Buffer *out, bool *exists, Error *error) {
  if (tensor_has_values(tensor) && tensor->dtype->kind == KIND_STRING)
    return encode_npy_strings(tensor, limit, out, exists, error);
  *exists = tensor_is_decoded(tensor);
  if (!*exists) return can_give(tensor, error);
  if (!tensor->dtype->npy) return encode_widened(tensor, add_npy_head, limit, out, error);
  return encode_with_head(tensor, add_npy_head, limit, out, error);
}
