// A tied weight is stored twice, and nothing records the tie. The usual one is of a language
// model's head to its embedding, which their names suggest and their checksums confirm.
#include "format/pytorch/distributed.h"
#include "model/name_parts.h"

// No more are compared, which keeps the work in step with the tensors.
enum { MOST_EMBEDDINGS = 16 };

// Whether it is the matrix of a layer that has one of the words in its name.
static bool is_weight_of(const Tensor *tensor, const char *const *words) {
  Text layer = tensor->name;
  if (tensor->role != ROLE_UNSET || tensor->shape.rank != 2) return false;
  return text_drop(&layer, ".weight") && name_find_word(name_last_part(layer), words).data;
}

static bool are_cut_alike(const Tensor *a, const Tensor *b) {
  if (a->dtype != b->dtype || !shape_equal(a->shape, b->shape)) return false;
  if (a->elements == 0 || a->n_pieces == 0 || a->n_pieces != b->n_pieces) return false;
  for (size_t i = 0; i < a->n_pieces; i++) {
    const Piece *first = &a->pieces[i], *second = &b->pieces[i];
    if (!shape_equal(piece_shape(a, first), piece_shape(b, second))) return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
      if (piece_start(first, axis) != piece_start(second, axis)) return false;
  }
  return true;
}

static bool locate(Tensor *tensor, Piece *piece, Error *error) {
  return !piece->has_late_crc || !piece->locate || piece->locate(tensor, piece, error);
}

static bool compare_checksums(Tensor *a, Tensor *b, bool *are_equal, Error *error) {
  *are_equal = true;
  for (size_t i = 0; i < a->n_pieces && *are_equal; i++) {
    Piece *first = &a->pieces[i], *second = &b->pieces[i];
    if (shape_elements(piece_shape(a, first)) == 0) continue;
    if (!locate(a, first, error) || !locate(b, second, error)) {
      *are_equal = false;
      // Damage is reported when the values are read, and shouldn't hide every role.
      return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
    }
    *are_equal = first->has_crc && second->has_crc && first->crc == second->crc;
  }
  return true;
}

static bool mark_if_tied(Tensor *tensor, TensorList embeddings, Error *error) {
  for (size_t i = 0; i < embeddings.count && tensor->role == ROLE_UNSET; i++) {
    Tensor *embedding = embeddings.items[i];
    if (embedding == tensor || !are_cut_alike(tensor, embedding)) continue;
    bool is_tied;
    if (!compare_checksums(tensor, embedding, &is_tied, error)) return blame_tensor(tensor, error);
    if (!is_tied) continue;
    tensor->role = ROLE_COPY;
    tensor->original = embedding;
  }
  return true;
}

bool distributed_find_ties(Checkpoint *checkpoint, Error *error) {
  static const char *const of_heads[] = {"head", "output", "decoder", NULL};
  static const char *const of_embeddings[] = {"embed", "embedding", "embeddings", "emb",
                                              "wte",   "shared",    NULL};
  Tensor *found[MOST_EMBEDDINGS];
  TensorList embeddings = {found, 0};
  // An encoder and a decoder may share an embedding too.
  for (size_t i = 0; i < checkpoint->tensors.count && embeddings.count < MOST_EMBEDDINGS; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    if (!is_weight_of(tensor, of_embeddings)) continue;
    if (!mark_if_tied(tensor, embeddings, error)) return false;
    if (tensor->role != ROLE_COPY) found[embeddings.count++] = tensor;
  }
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    if (is_weight_of(tensor, of_heads) && !mark_if_tied(tensor, embeddings, error)) return false;
  }
  return true;
}
