#include "read/pace.h"

enum {
  CACHED_BYTES = 256 * KIB,   // a chunk that is still in cache when it is summed and used
  SCATTERED_BYTES = 32 * MIB, // a chunk gathered from all over: larger means fewer, longer reads
  LARGEST_BLOCK = 256,
  FEW_PIECES = 8,
};

static void estimate_stored(Tensor *tensor) {
  for (Piece *piece = tensor->pieces; piece < tensor->pieces + tensor->n_pieces; piece++) {
    bool is_compressed = piece->extent->compression;
    bool is_rows =
        tensor->shape.rank == 0 || !memcmp(piece->region.dims + 1, tensor->shape.dims + 1,
                                           (size_t)(tensor->shape.rank - 1) * sizeof(int64_t));
    tensor->is_sequential |= extent_is_sequential(piece->extent);
    tensor->is_scattered |=
        piece->encoding.strides || (!is_rows && (is_compressed || tensor->n_pieces > FEW_PIECES));
  }
  uint32_t size = (uint32_t)divide_up(tensor->dtype->size, tensor->dtype->block);
  tensor->footprint = tensor->is_scattered ? 2 * size : size;
}

static void estimate_derived(Tensor *tensor) {
  const Derivation *derivation = tensor->derivation;
  uint32_t deepest = 0;
  tensor->is_scattered = derivation->scatters;
  for (size_t i = 0; i < derivation->n_inputs; i++) {
    const Tensor *input = derivation->inputs[i];
    tensor->is_scattered |= input->is_scattered;
    tensor->is_sequential |= input->is_sequential;
    deepest = (uint32_t)max_u64(deepest, input->footprint);
  }
  tensor->footprint = deepest + tensor->dtype->size + derivation->scratch_bytes;
}

void tensor_estimate_cost(Tensor *tensor) {
  if (tensor->derivation)
    estimate_derived(tensor);
  else
    estimate_stored(tensor);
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
