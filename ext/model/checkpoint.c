#include "model/checkpoint.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

struct Memo {
  const void *key;
  void *value;
};

struct Cleanup {
  void (*clean)(void *context);
  void *context;
};

Checkpoint *checkpoint_new(Snapshot *snapshot, const char *name, Error *error) {
  Checkpoint *checkpoint = allocate(sizeof *checkpoint, error);
  if (!checkpoint) return NULL;
  *checkpoint = (Checkpoint){.snapshot = snapshot,
                             .workers = snapshot->storage->workers,
                             .references = 1,
                             .memos.arena = &checkpoint->arena};
  if (!name) return checkpoint;
  checkpoint->name = arena_copy(&checkpoint->arena, name, strlen(name) + 1, error);
  if (checkpoint->name) return checkpoint;
  checkpoint_release(checkpoint);
  return NULL;
}

void checkpoint_release(Checkpoint *checkpoint) {
  if (!checkpoint || --checkpoint->references) return;
  checkpoint_close_files(checkpoint);
  for (size_t i = 0; i < checkpoint->borrowed.count; i++)
    checkpoint_release(checkpoint->borrowed.items[i]);
  arena_free(&checkpoint->arena);
  free(checkpoint);
}

void checkpoint_close_files(Checkpoint *checkpoint) {
  for (size_t i = 0; i < checkpoint->cleanups.count; i++)
    checkpoint->cleanups.items[i].clean(checkpoint->cleanups.items[i].context);
  for (size_t i = 0; i < checkpoint->files.count; i++) {
    extent_release_all(checkpoint->files.items[i]);
    file_close(checkpoint->files.items[i]);
  }
}

bool checkpoint_add_cleanup(Checkpoint *checkpoint, void (*clean)(void *context), void *context,
                            Error *error) {
  struct Cleanup cleanup = {clean, context};
  return APPEND(&checkpoint->arena, checkpoint->cleanups, cleanup, error);
}

File *checkpoint_add_file(Checkpoint *checkpoint, const char *path, Error *error) {
  Arena *arena = &checkpoint->arena;
  File *file = NEW(arena, File, 1, error);
  if (!file) return NULL;
  const char *own_path = arena_copy(arena, path, strlen(path) + 1, error);
  if (!own_path) return NULL;
  file_init(file, checkpoint->snapshot, own_path);
  return APPEND(arena, checkpoint->files, file, error) ? file : NULL;
}

File *checkpoint_add_memory(Checkpoint *checkpoint, const File *origin, Text bytes, Error *error) {
  File *file = NEW(&checkpoint->arena, File, 1, error);
  if (!file) return NULL;
  file_init_memory(file, checkpoint->snapshot->storage, origin ? origin->path : NULL, bytes);
  return APPEND(&checkpoint->arena, checkpoint->files, file, error) ? file : NULL;
}

bool checkpoint_has_file(const Checkpoint *checkpoint, FileIdentity identity) {
  for (size_t i = 0; i < checkpoint->files.count; i++)
    if (identity_equal(checkpoint->files.items[i]->stored.status.identity, identity)) return true;
  return false;
}

bool checkpoint_is_current(const Checkpoint *checkpoint, Error *error) {
  for (size_t i = 0; i < checkpoint->files.count; i++) {
    const File *file = checkpoint->files.items[i];
    if (file->store && !snapshot_is_current(checkpoint->snapshot, file->path))
      return fail_changed(error, file->path);
  }
  return true;
}

Extent *checkpoint_add_extent(Checkpoint *checkpoint, Extent extent, Error *error) {
  return arena_copy(&checkpoint->arena, &extent, sizeof extent, error);
}

bool tensor_count_allowed(uint64_t count, Error *error) {
  return count <= MAX_TENSORS ||
         fail(error, FAULT_LIMIT, "it lists more tensors than the limit of %d", MAX_TENSORS);
}

static bool describe(Tensor *tensor, Text name, Shape shape, Error *error) {
  Arena *arena = &tensor->owner->arena;
  if (name.size > MAX_NAME_BYTES)
    return fail(error, FAULT_LIMIT, "its name is longer than the limit of 64 KiB");
  if (!shape_count(shape, &tensor->elements, error)) return false;
  if (tensor->dtype->block > 1 && tensor->elements % tensor->dtype->block)
    return malformed(error, "the shape %s is not a whole number of %s blocks",
                     shape_shown(shape).text, tensor->dtype->name);
  bool is_sized = dtype_is_number(tensor->dtype) || tensor->dtype->kind == KIND_BLOCK;
  tensor->bytes = is_sized ? dtype_bytes(tensor->dtype, tensor->elements) : UNKNOWN_SIZE;
  tensor->shape.rank = shape.rank;
  tensor->shape.dims = arena_copy(arena, shape.dims, (size_t)shape.rank * sizeof(int64_t), error);
  return tensor->shape.dims && arena_text(arena, name, &tensor->name, error);
}

Tensor *checkpoint_add_tensor(Checkpoint *checkpoint, Text name, const Dtype *dtype, Shape shape,
                              Error *error) {
  if (!tensor_count_allowed(checkpoint->tensors.count + 1, error)) return NULL;
  Tensor *tensor = NEW(&checkpoint->arena, Tensor, 1, error);
  if (!tensor) return NULL;
  // An empty array, so that adding its count to it is defined.
  tensor->pieces = NEW(&checkpoint->arena, Piece, 0, error);
  if (!tensor->pieces) return NULL;
  tensor->owner = checkpoint;
  tensor->is_lasting = true;
  tensor->dtype = dtype;
  if (!describe(tensor, name, shape, error)) {
    error_blame(error, checkpoint->name, name);
    return NULL;
  }
  return APPEND(&checkpoint->arena, checkpoint->tensors, tensor, error) ? tensor : NULL;
}

void checkpoint_keep_tensors(Checkpoint *checkpoint, size_t count) {
  assert(count <= checkpoint->tensors.count && !checkpoint->by_name.n_slots);
  checkpoint->tensors.count = count;
}

bool checkpoint_retire_tensors(Checkpoint *checkpoint, size_t count, Error *error) {
  Arena *arena = &checkpoint->arena;
  for (size_t i = count; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    size_t place = checkpoint->former_tensors.count;
    if (!APPEND(arena, checkpoint->former_tensors, tensor, error)) return false;
    if (!name_index_add(&checkpoint->by_former_name, arena, tensor->name, place, error))
      return false;
  }
  checkpoint_keep_tensors(checkpoint, count);
  return true;
}

Piece *tensor_add_piece(Tensor *tensor, Extent *extent, Error *error) {
  Piece *piece = NEW(&tensor->owner->arena, Piece, 1, error);
  if (!piece) return NULL;
  piece->region.dims = tensor->shape.dims;
  piece->region.whole_axes = UINT64_MAX;
  piece->extent = extent;
  piece->size = extent ? extent->size : 0;
  tensor->pieces = piece;
  tensor->n_pieces = 1;
  return piece;
}

Piece *tensor_add_range(Tensor *tensor, File *file, uint64_t offset, uint64_t size, Error *error) {
  Extent *extent = checkpoint_add_extent(
      tensor->owner, (Extent){.file = file, .offset = offset, .size = size}, error);
  return extent ? tensor_add_piece(tensor, extent, error) : NULL;
}

static Flaw *keep_flaw(Arena *arena, Text tensor, Error *error) {
  if (error_is_fatal(error)) return NULL;
  Flaw flaw = {.fault = error->fault, .tensor = tensor};
  flaw.message = arena_copy(arena, error->message, strlen(error->message) + 1, error);
  if (!flaw.message) return NULL;
  if (tensor.data && !arena_text(arena, tensor, &flaw.tensor, error)) return NULL;
  return arena_copy(arena, &flaw, sizeof flaw, error);
}

bool tensor_defer(Tensor *tensor, Error *error) {
  if (error_is_fatal(error)) return false;
  if (!tensor->flaw) tensor->flaw = keep_flaw(&tensor->owner->arena, (Text){0}, error);
  return tensor->flaw;
}

bool tensor_lose_pieces(Tensor *tensor, Error *error) {
  tensor->n_pieces = 0;
  if (!dtype_is_number(tensor->dtype) && tensor->dtype->kind != KIND_BLOCK)
    tensor->bytes = UNKNOWN_SIZE;
  return tensor_defer(tensor, error);
}

bool checkpoint_defer(Checkpoint *checkpoint, Text tensor, bool spoils_listing, Error *error) {
  Flaw *flaw = keep_flaw(&checkpoint->arena, tensor, error);
  if (!flaw) return false;
  flaw->spoils_listing = spoils_listing;
  return APPEND(&checkpoint->arena, checkpoint->flaws, flaw, error);
}

bool checkpoint_note_unused(Checkpoint *checkpoint, const Extent *range, uint64_t start,
                            uint64_t end, Error *error) {
  error_set(error, FAULT_TRAILING_BYTES,
            "%s: the %" PRIu64 " bytes from offset %" PRIu64 " belong to no tensor",
            file_label(range->file), end - start, add_capped(range->offset, start));
  return checkpoint_defer(checkpoint, (Text){0}, false, error);
}

bool checkpoint_is_whole(const Checkpoint *checkpoint, Error *error) {
  for (size_t i = 0; i < checkpoint->flaws.count; i++) {
    const Flaw *flaw = checkpoint->flaws.items[i];
    if (!flaw->spoils_listing) continue;
    fail_with_flaw(error, flaw);
    error_blame(error, checkpoint->name, flaw->tensor);
    return false;
  }
  return true;
}

bool checkpoint_expand(Checkpoint *checkpoint, uint64_t bytes, Error *error) {
  if (!range_fits(checkpoint->expansion, bytes, MAX_EXPANSION_BYTES))
    return fail(error, FAULT_LIMIT,
                "its repeated values would expand by %" PRIu64
                " bytes; the limit is 16 GiB for a checkpoint",
                bytes);
  checkpoint->expansion += bytes;
  return true;
}

bool checkpoint_index(Checkpoint *checkpoint, Error *error) {
  if (checkpoint->by_name.n_slots) return true;
  NameIndex index = {0};
  if (!name_index_reserve(&index, &checkpoint->arena, checkpoint->tensors.count, error))
    return false;
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    const NameEntry *first = name_index_find(&index, tensor->name);
    if (first) {
      const NameEntry *latest = &index.entries.items[first->last - 1];
      tensor->occurrence = checkpoint->tensors.items[latest->value]->occurrence + 1;
    }
    if (!name_index_add(&index, &checkpoint->arena, tensor->name, i, error)) return false;
  }
  checkpoint->by_name = index;
  return true;
}

Tensor *checkpoint_find(const Checkpoint *checkpoint, Text name) {
  return checkpoint_find_occurrence(checkpoint, name, 0);
}

static const NameEntry *find_entry(const NameIndex *index, Text name, uint64_t occurrence) {
  const NameEntry *entry = name_index_find(index, name);
  for (; entry && occurrence; occurrence--) entry = name_index_next(index, entry);
  return entry;
}

Tensor *checkpoint_find_occurrence(const Checkpoint *checkpoint, Text name, uint64_t occurrence) {
  const NameEntry *entry = find_entry(&checkpoint->by_name, name, occurrence);
  return entry ? checkpoint->tensors.items[entry->value] : NULL;
}

Tensor *checkpoint_find_former(const Checkpoint *checkpoint, Text name, uint64_t occurrence) {
  const NameEntry *entry = find_entry(&checkpoint->by_former_name, name, occurrence);
  if (entry) return checkpoint->former_tensors.items[entry->value];
  return checkpoint_find_occurrence(checkpoint, name, occurrence);
}

bool tensor_each_stored(Tensor *tensor, TensorVisitor *visit, void *context, Error *error) {
  if (!tensor->derivation) return visit(context, tensor, error);
  for (size_t i = 0; i < tensor->derivation->n_inputs; i++)
    if (!tensor_each_stored(tensor->derivation->inputs[i], visit, context, error)) return false;
  return true;
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size) {
  return bytes ? XXH3_64bits_withSeed(bytes, size, hash) : hash;
}

// A zip member's checksum covers a whole storage, so which view of it this is counts too.
static uint64_t mix_summed_piece(uint64_t hash, const Tensor *tensor, const Piece *piece) {
  uint64_t marks[] = {piece->crc, piece->offset, piece->encoding.is_big_endian,
                      piece->encoding.negates_real, piece->encoding.negates_imaginary};
  hash = mix(hash, marks, sizeof marks);
  // The pieces of a sparse tensor have ranks of their own.
  if (!tensor_has_values(tensor)) return hash;
  return mix(hash, piece->encoding.strides,
             (size_t)tensor->shape.rank * sizeof *piece->encoding.strides);
}

static bool mix_file(File *file, uint64_t *hash, Error *error) {
  uint64_t fingerprint;
  if (!file_fingerprint(file, &fingerprint, error)) return false;
  *hash = mix(*hash, &fingerprint, sizeof fingerprint);
  return true;
}

static bool fingerprint_pieces(const Tensor *tensor, uint64_t *fingerprint, Error *error) {
  bool is_summed = tensor->n_pieces > 0;
  *fingerprint = 0;
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Piece *piece = &tensor->pieces[i];
    for (int axis = 0; axis < tensor->shape.rank; axis++)
      *fingerprint = mix(*fingerprint, &(int64_t){piece_start(piece, axis)}, sizeof(int64_t));
    bool is_listed_with_crc = piece->has_crc && !piece->has_late_crc;
    is_summed &= is_listed_with_crc;
    if (is_listed_with_crc)
      *fingerprint = mix_summed_piece(*fingerprint, tensor, piece);
    else if (!mix_file(piece->extent->file, fingerprint, error))
      return false;
  }
  // The first file may be what says where the values are, as an ONNX model does.
  return is_summed || mix_file(tensor->owner->files.items[0], fingerprint, error);
}

static bool mix_coefficient(Coefficient coefficient, uint64_t *hash, Error *error) {
  uint64_t mark;
  if (!coefficient.vector)
    memcpy(&mark, &coefficient.number, sizeof mark);
  else if (!fingerprint_pieces(coefficient.vector, &mark, error))
    return false;
  *hash = mix(*hash, &mark, sizeof mark);
  return true;
}

// Stored refs hold this number, so how it is made must never change.
bool tensor_fingerprint(const Tensor *tensor, uint64_t *fingerprint, Error *error) {
  if (!fingerprint_pieces(tensor, fingerprint, error)) return false;
  const Quantization *quantization = tensor->quantization;
  if (!quantization) return true;
  int64_t channels[] = {quantization->axis, (int64_t)quantization->group};
  *fingerprint = mix(*fingerprint, channels, sizeof channels);
  return mix_coefficient(quantization->scale, fingerprint, error) &&
         mix_coefficient(quantization->zero_point, fingerprint, error);
}

void *memo_find(const Memos *memos, const void *key) {
  for (size_t i = 0; i < memos->items.count; i++)
    if (memos->items.items[i].key == key) return memos->items.items[i].value;
  return NULL;
}

bool memo_keep(Memos *memos, const void *key, void *value, Error *error) {
  return APPEND(memos->arena, memos->items, ((struct Memo){key, value}), error);
}
