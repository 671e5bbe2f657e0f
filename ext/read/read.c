#include "read/read.h"

#include "read/partition.h"
#include "read/piece.h"

enum {
  CACHED_BYTES = 256 * KIB,   // a chunk that is still in cache when it is summed and used
  SCATTERED_BYTES = 32 * MIB, // a chunk gathered from all over: larger means fewer, longer reads
  LARGEST_BLOCK = 256,
  FEW_PIECES = 8,
};

static bool prepare_stored(Tensor *tensor, Error *error) {
  if (tensor->flaw) return fail(error, tensor->flaw->fault, "%s", tensor->flaw->message);
  if (tensor_has_values(tensor) && !partition_prepare(tensor, error)) return false;
  for (Piece *piece = tensor->pieces; piece < tensor->pieces + tensor->n_pieces; piece++) {
    if (!piece_prepare(tensor, piece, error)) return false;
    bool is_compressed = piece->extent->compression;
    bool is_rows =
        tensor->shape.rank == 0 || !memcmp(piece->dims + 1, tensor->shape.dims + 1,
                                           (size_t)(tensor->shape.rank - 1) * sizeof(int64_t));
    tensor->is_sequential |= is_compressed;
    tensor->is_scattered |=
        piece->strides || (!is_rows && (is_compressed || tensor->n_pieces > FEW_PIECES));
  }
  uint32_t size = (uint32_t)divide_up(tensor->dtype->size, tensor->dtype->block);
  tensor->footprint = tensor->is_scattered ? 2 * size : size;
  return true;
}

static bool prepare_derived(Tensor *tensor, Error *error) {
  const Derivation *derivation = tensor->derivation;
  uint32_t deepest = 0;
  tensor->is_scattered = derivation->scatters;
  for (size_t i = 0; i < derivation->n_inputs; i++) {
    Tensor *input = derivation->inputs[i];
    if (!tensor_prepare(input, error)) return false;
    tensor->is_scattered |= input->is_scattered;
    tensor->is_sequential |= input->is_sequential;
    deepest = (uint32_t)max_u64(deepest, input->footprint);
  }
  tensor->footprint = deepest + tensor->dtype->size + derivation->scratch_bytes;
  return true;
}

bool tensor_prepare(Tensor *tensor, Error *error) {
  if (!tensor->is_prepared)
    tensor->is_prepared =
        tensor->derivation ? prepare_derived(tensor, error) : prepare_stored(tensor, error);
  return tensor->is_prepared || blame_tensor(tensor, error);
}

bool tensor_read_box(const Tensor *tensor, const Box *box, void *out, Error *error) {
  if (tensor->derivation) return tensor->derivation->read_box(tensor, box, out, error);
  return partition_read_box(tensor, box, out, error) || blame_tensor(tensor, error);
}

bool tensor_read(const Tensor *tensor, uint64_t first, uint64_t count, void *out, Error *error) {
  if (tensor->n_pieces == 1 && !tensor->pieces->strides)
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

Pace tensor_pace(Tensor *const *tensors, size_t count) {
  bool is_scattered = false, is_sequential = false;
  uint64_t footprint = 0;
  for (size_t i = 0; i < count; i++) {
    is_scattered |= tensors[i]->is_scattered;
    is_sequential |= tensors[i]->is_sequential;
    footprint += max_u64(tensors[i]->footprint, 1);
  }
  uint64_t budget = is_scattered ? SCATTERED_BYTES : CACHED_BYTES;
  Pace pace = {LARGEST_BLOCK, is_sequential ? 1 : is_scattered ? 2 : MAX_THREADS};
  while (pace.chunk * 2 * max_u64(footprint, 1) <= budget) pace.chunk *= 2;
  return pace;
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
    if (which != VERIFY_ALL && !piece->was_read) continue;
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
