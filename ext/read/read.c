#include "read/read.h"

#include "read/partition.h"
#include "read/piece.h"

static bool prepare_stored(Tensor *tensor, Error *error) {
  if (tensor->flaw) return fail(error, tensor->flaw->fault, "%s", tensor->flaw->message);
  if (tensor_has_values(tensor) && !partition_prepare(tensor, error)) return false;
  for (size_t i = 0; i < tensor->n_pieces; i++)
    if (!piece_prepare(tensor, &tensor->pieces[i], error)) return false;
  return true;
}

static bool prepare_inputs(Tensor *tensor, Error *error) {
  const Derivation *derivation = tensor->derivation;
  for (size_t i = 0; i < derivation->n_inputs; i++)
    if (!tensor_prepare(derivation->inputs[i], error)) return false;
  return true;
}

bool tensor_prepare(Tensor *tensor, Error *error) {
  if (tensor->is_prepared) return true;
  bool ok = tensor->derivation ? prepare_inputs(tensor, error) : prepare_stored(tensor, error);
  if (!ok) return blame_tensor(tensor, error);
  tensor_estimate_cost(tensor);
  tensor->is_prepared = true;
  return true;
}

bool tensor_read_box(const Tensor *tensor, const Box *box, void *out, Error *error) {
  if (tensor->derivation) return tensor->derivation->read_box(tensor, box, out, error);
  return partition_read_box(tensor, box, out, error) || blame_tensor(tensor, error);
}

bool tensor_read(const Tensor *tensor, uint64_t first, uint64_t count, void *out, Error *error) {
  if (tensor->n_pieces == 1 && !tensor->pieces->encoding.strides)
    return piece_read(tensor, tensor->pieces, first, count, out, error) ||
           blame_tensor(tensor, error);
  for (uint64_t done = 0; done < count;) {
    Box box;
    box_of_range(tensor->shape, first + done, count - done, &box);
    if (!tensor_read_box(tensor, &box, (char *)out + done * tensor->dtype->size, error))
      return blame_tensor(tensor, error);
    done += box_elements(&box);
  }
  return true;
}

typedef struct {
  const Tensor *tensor;
  uint64_t first, count, chunk, share;
  char *out;
} SharedRead;

static bool read_share(void *context, size_t task, unsigned worker, Error *error) {
  (void)worker;
  const SharedRead *read = context;
  uint64_t end = min_u64((task + 1) * read->share, read->count);
  for (uint64_t at = task * read->share; at < end; at += read->chunk)
    if (!tensor_read(read->tensor, read->first + at, min_u64(read->chunk, end - at),
                     read->out + dtype_bytes(read->tensor->dtype, at), error))
      return false;
  return true;
}

bool tensor_read_all(const Tensor *tensor, uint64_t first, uint64_t count, void *out,
                     Error *error) {
  Pace pace = tensor_pace((Tensor *const *)&tensor, 1);
  // A share is long enough to pay for a thread, and to keep threads off each other's huge pages.
  SharedRead read = {tensor, first, count, pace.chunk, pace.chunk * (tensor->is_scattered ? 1 : 8),
                     out};
  return workers_run(tensor->owner->workers, pace.threads, divide_up(count, read.share), read_share,
                     &read, error);
}

static bool verify_stored(Tensor *tensor, Verification which, Error *error) {
  File *checked = NULL;
  for (Piece *piece = tensor->pieces; piece < tensor->pieces + tensor->n_pieces; piece++) {
    if (which != VERIFY_ALL && !piece->state.was_read) continue;
    Extent *extent = piece->extent;
    bool ok = extent_verify(extent, error);
    // A Snappy block stays inflated for the next tensor in it.
    if (which != VERIFY_SO_FAR && extent->compression != COMPRESSION_SNAPPY) extent_release(extent);
    if (!ok && error_is_fatal(error)) return false;
    // Second, so that a file that is being rewritten isn't called damaged.
    if ((extent->file != checked && !file_unchanged(extent->file, error)) || !ok) return false;
    checked = extent->file;
  }
  return true;
}

bool tensor_verify(Tensor *tensor, Verification which, Error *error) {
  if (!tensor->derivation)
    return verify_stored(tensor, which, error) || blame_tensor(tensor, error);
  for (size_t i = 0; i < tensor->derivation->n_inputs; i++)
    if (!tensor_verify(tensor->derivation->inputs[i], which, error)) return false;
  return true;
}
