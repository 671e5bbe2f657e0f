#include "read/read.h"

#include "read/boxes.h"
#include "read/partition.h"
#include "read/piece.h"

static bool prepare_stored(Tensor *tensor, Error *error) {
  if (tensor->flaw) return fail_with_flaw(error, tensor->flaw);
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
  if (!ok || !tensor_estimate_cost(tensor, error)) return blame_tensor(tensor, error);
  Checkpoint *owner = tensor->owner;
  if (tensor->is_lasting && !APPEND(&owner->arena, owner->prepared, tensor, error)) return false;
  tensor->is_prepared = true;
  return true;
}

bool tensor_read(const Tensor *tensor, uint64_t first, uint64_t count, void *out, Error *error) {
  if (tensor->n_pieces == 1 && !tensor->pieces->encoding.strides)
    return piece_read(tensor, tensor->pieces, first, count, out, error) ||
           blame_tensor(tensor, error);
  if (count > 0 && tensor_reads_ranges(tensor))
    return tensor->derivation->operation->read_range(tensor, first, count, out, error) ||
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

// Files are confirmed last, since finishing a checksum reads from them.
static bool verify_stored(Tensor *tensor, Verification which, Error *error) {
  bool is_sound = true;
  for (size_t i = 0; is_sound && i < tensor->n_pieces; i++) {
    Piece *piece = &tensor->pieces[i];
    if (which != VERIFY_ALL && !piece->state.was_read) continue;
    is_sound = extent_verify(piece->extent, error);
    extent_release(piece->extent);
  }
  if (!is_sound && error_is_fatal(error)) return false;
  // A file that is being rewritten is called changed, and not damaged.
  for (size_t i = 0; i < tensor->n_pieces; i++)
    if (!file_unchanged(tensor->pieces[i].extent->file, error)) return false;
  return is_sound;
}

bool tensor_verify(Tensor *tensor, Verification which, Error *error) {
  if (!tensor->derivation)
    return verify_stored(tensor, which, error) || blame_tensor(tensor, error);
  for (size_t i = 0; i < tensor->derivation->n_inputs; i++)
    if (!tensor_verify(tensor->derivation->inputs[i], which, error)) return false;
  return true;
}
