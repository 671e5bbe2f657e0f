// Writers make up the names of nodes, repeat them, and order functions anew in each save. So only
// a constant that has no equal on the other side is paired by its name.
#include "analysis/constants.h"

#include "model/format.h"
#include "read/hash.h"

typedef struct {
  Tensor *tensor;
  Text name;  // as it would be in any save
  Text value; // its dtype, shape and hash
  Text both;
  bool is_paired;
} Constant;

typedef struct {
  Constant *items;
  size_t count;
  NameIndex names, values, boths;
  NameIndex leftovers; // from a name to the place of the first that has no equal
} Side;

static bool describe(Tensor *tensor, Arena *arena, Constant *constant, Error *error) {
  const char *hash;
  if (!tensor_hash(tensor, &hash, error)) return false;
  Buffer both = {0};
  buffer_printf(&both, "%s %s %d ", hash, tensor->dtype->name, tensor->shape.rank);
  buffer_add(&both, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
  size_t value_size = both.size;
  add_untraced_name(&both, tensor->name);
  Text kept;
  bool ok = buffer_ok(&both, error) && arena_text(arena, buffer_text(&both), &kept, error);
  buffer_free(&both);
  if (!ok) return false;
  *constant =
      (Constant){tensor, text_from(kept, value_size), text_head(kept, value_size), .both = kept};
  return true;
}

static bool add_once(NameIndex *index, Arena *arena, Text key, size_t place, Error *error) {
  return name_index_find(index, key) || name_index_add(index, arena, key, place, error);
}

static bool read_side(Checkpoint *checkpoint, Arena *arena, Side *side, Error *error) {
  TensorList tensors;
  if (!checkpoint_constants(checkpoint, &tensors, error)) return false;
  *side = (Side){NEW(arena, Constant, tensors.count, error), .count = tensors.count};
  if (!side->items) return false;
  for (size_t i = 0; i < side->count; i++) {
    Constant *constant = &side->items[i];
    if (!describe(tensors.items[i], arena, constant, error)) return false;
    if (!add_once(&side->names, arena, constant->name, i, error)) return false;
    if (!add_once(&side->values, arena, constant->value, i, error)) return false;
    if (!add_once(&side->boths, arena, constant->both, i, error)) return false;
  }
  return true;
}

// One of the same name and value, or of the same value if the name is not there at all.
static bool has_equal(const Constant *constant, const Side *other) {
  if (name_index_find(&other->names, constant->name))
    return name_index_find(&other->boths, constant->both);
  return name_index_find(&other->values, constant->value);
}

static bool index_leftovers(Side *side, const Side *other, Arena *arena, Error *error) {
  for (size_t i = 0; i < side->count; i++) {
    if (has_equal(&side->items[i], other)) continue;
    if (!add_once(&side->leftovers, arena, side->items[i].name, i, error)) return false;
  }
  return true;
}

static bool add_pairs(const Side *a, Side *b, Arena *arena, Pairs *pairs, Error *error) {
  for (size_t i = 0; i < a->count; i++) {
    if (has_equal(&a->items[i], b)) continue;
    Pair pair = {a->items[i].tensor, NULL};
    const NameEntry *namesake = name_index_find(&b->leftovers, a->items[i].name);
    if (namesake) {
      pair.b = b->items[namesake->value].tensor;
      b->items[namesake->value].is_paired = true;
    }
    if (!APPEND(arena, *pairs, pair, error)) return false;
  }
  for (size_t i = 0; i < b->count; i++) {
    if (b->items[i].is_paired || has_equal(&b->items[i], a)) continue;
    Pair added = {NULL, b->items[i].tensor};
    if (!APPEND(arena, *pairs, added, error)) return false;
  }
  return true;
}

bool pair_differing_constants(const Contents *a, const Contents *b, Arena *arena, Pairs *pairs,
                              Error *error) {
  if (a->ref || b->ref || a->checkpoint->format != b->checkpoint->format) return true;
  Arena scratch = {0};
  Side in_a, in_b;
  bool ok = read_side(a->checkpoint, &scratch, &in_a, error) &&
            read_side(b->checkpoint, &scratch, &in_b, error);
  ok = ok && index_leftovers(&in_b, &in_a, &scratch, error);
  ok = ok && add_pairs(&in_a, &in_b, arena, pairs, error);
  arena_free(&scratch);
  return ok;
}
