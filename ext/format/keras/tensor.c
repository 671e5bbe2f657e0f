#include "format/keras/tensor.h"

#include <stdio.h>

#include "container/hdf5/attribute.h"
#include "container/hdf5/chunks.h"
#include "container/range.h"
#include "model/grid.h"

static bool is_dtype_of(const Dtype *dtype, const Hdf5Type *type) {
  const Dtype *part = dtype->part ? dtype->part : dtype;
  bool is_same_float =
      part->mantissa_bits == type->mantissa_bits && (uint64_t)part->bias == type->bias;
  if (dtype->size != type->size) return false;
  switch (type->kind) {
  case HDF5_SIGNED: return dtype->kind == KIND_SIGNED;
  case HDF5_UNSIGNED: return dtype->kind == KIND_UNSIGNED;
  case HDF5_BOOL: return dtype->kind == KIND_BOOL;
  case HDF5_FLOAT: return dtype->kind == KIND_FLOAT && is_same_float;
  case HDF5_COMPLEX: return dtype->kind == KIND_COMPLEX && is_same_float;
  default: return false;
  }
}

// Text is labelled as NumPy would label it.
static const Dtype *unknown_dtype(Arena *arena, const Hdf5Type *type, Error *error) {
  char label[32] = "|S";
  if (type->kind == HDF5_FIXED_TEXT)
    snprintf(label, sizeof label, "|S%" PRIu64, type->size);
  else if (type->kind != HDF5_VARIABLE_TEXT)
    snprintf(label, sizeof label, "%s", type->label);
  return dtype_unknown(arena, text_of(label), error);
}

static const Dtype *choose_dtype(Arena *arena, Hdf5 *file, const Hdf5Object *object,
                                 const Hdf5Type *type, Error *error) {
  static const DtypeId plain[] = {FLOAT32, FLOAT64,    FLOAT16,   BFLOAT16, INT64,  INT32,
                                  INT16,   INT8,       UINT64,    UINT32,   UINT16, UINT8,
                                  BOOL,    COMPLEX128, COMPLEX64, COMPLEX32};
  for (size_t i = 0; i < COUNT(plain); i++)
    if (is_dtype_of(DTYPE(plain[i]), type)) return DTYPE(plain[i]);
  if (type->kind != HDF5_OPAQUE || type->size != DTYPE(BFLOAT16)->size)
    return unknown_dtype(arena, type, error);
  // Keras saves bfloat16 as two opaque bytes, and says so in an attribute.
  Hdf5Attributes attributes;
  Text name;
  if (!hdf5_list_attributes(file, object, &attributes, error)) return NULL;
  if (!hdf5_attribute_text(&attributes, "dtype", &name, error)) return NULL;
  return text_is(name, "bfloat16") ? DTYPE(BFLOAT16) : unknown_dtype(arena, type, error);
}

// In a zip, all the tensors lie in the member's one extent, so that reading them sums it.
static Piece *add_run(Tensor *tensor, const Hdf5 *file, uint64_t address, uint64_t size,
                      Error *error) {
  Extent *whole = file->extent;
  uint64_t offset = file->base + address;
  if (!whole->checksum)
    return tensor_add_range(tensor, whole->file, whole->offset + offset, size, error);
  Piece *piece = tensor_add_piece(tensor, whole, error);
  if (!piece) return NULL;
  piece->offset = offset;
  piece->size = size;
  piece->crc = whole->expected;
  piece->has_crc = true;
  piece->shares_sum = true;
  return piece;
}

static bool place_plain(Tensor *tensor, Hdf5 *file, const Hdf5Dataset *dataset, Error *error) {
  bool is_written = dataset->address != NO_ADDRESS;
  uint64_t address = is_written ? dataset->address : dataset->fill.address;
  uint64_t size = is_written ? dataset->size : dataset->fill.rest.size;
  // Datasets that overlap could make a small file take any time to read.
  if (!hdf5_holds(file, address, size, error) || !hdf5_spend(file, size, error)) return false;
  Piece *piece = add_run(tensor, file, address, size, error);
  if (!piece) return false;
  piece->encoding.is_big_endian = dataset->type.is_big_endian;
  piece->encoding.fills = !is_written;
  piece->is_in_header = dataset->is_compact;
  return true;
}

typedef struct {
  Hdf5 *file;
  Grid grid;
} Chunking;

static bool check_filtered_size(uint64_t stored_size, uint64_t size, Error *error) {
  if (max_u64(stored_size, size) > MAX_FILTERED_CHUNK_BYTES)
    return fail(error, FAULT_LIMIT, "its filtered chunks are over the limit of 1 GiB each");
  return size / DEFLATE_BEST_RATIO <= stored_size ||
         malformed(error, "one of its chunks claims an impossible size");
}

static bool add_chunk(void *context, const Hdf5Chunk *chunk, Error *error) {
  Chunking *chunking = context;
  Hdf5 *file = chunking->file;
  Grid *grid = &chunking->grid;
  if (!hdf5_spend(file, chunk->size, error)) return false;
  Extent extent = range_part(file->extent, file->base + chunk->address, chunk->size);
  if (chunk->filters.steps) {
    if (!check_filtered_size(chunk->size, grid->chunk_bytes, error)) return false;
    extent.compression = COMPRESSION_FILTERS;
    extent.filters = chunk->filters;
    extent.stored_size = chunk->size;
    extent.size = grid->chunk_bytes;
  }
  Extent *kept = checkpoint_add_extent(grid->tensor->owner, extent, error);
  return kept && grid_add_chunk(grid, chunk->start, kept, error);
}

static bool place_chunks(Tensor *tensor, Hdf5 *file, const Hdf5Dataset *dataset, Error *error) {
  // Chunks are extents of their own, so the sum of a zip's member around them is checked now.
  if (!range_accept(file->extent, error)) return false;
  Chunking chunking = {.file = file};
  Encoding encoding = {.is_big_endian = dataset->type.is_big_endian};
  if (!grid_init(&chunking.grid, tensor, dataset->chunk_dims, encoding, error)) return false;
  if (!hdf5_each_chunk(file, dataset, add_chunk, &chunking, error)) return false;
  return grid_finish_filled(&chunking.grid, dataset->fill.rest.data, file->extent->file, error);
}

static bool place_values(Tensor *tensor, Hdf5 *file, const Hdf5Dataset *dataset, Error *error) {
  if (dataset->layout == LAYOUT_UNREAD) tensor->is_undecoded = true;
  if (!tensor_has_values(tensor)) return true;
  if (tensor->elements == 0) return add_run(tensor, file, 0, 0, error);
  if (dataset->layout == LAYOUT_PLAIN) return place_plain(tensor, file, dataset, error);
  return place_chunks(tensor, file, dataset, error);
}

bool keras_add_tensor(Checkpoint *checkpoint, Hdf5 *file, Text path, const Hdf5Object *object,
                      Error *error) {
  Hdf5Dataset dataset;
  if (!hdf5_describe_dataset(file, object, &dataset, error)) return false;
  const Dtype *dtype = choose_dtype(&checkpoint->arena, file, object, &dataset.type, error);
  if (!dtype) return false;
  Shape shape = {dataset.space.rank, dataset.space.dims};
  Tensor *tensor = checkpoint_add_tensor(checkpoint, path, dtype, shape, error);
  if (!tensor) return false;
  if (place_values(tensor, file, &dataset, error)) return true;
  // A limit is the whole file's, so every later dataset would meet it again.
  return error->fault != FAULT_LIMIT && tensor_lose_pieces(tensor, error);
}
