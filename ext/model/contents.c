#include "model/contents.h"

Contents contents_of_checkpoint(Checkpoint *checkpoint) {
  return (Contents){.checkpoint = checkpoint,
                    .file = checkpoint->name,
                    .tensors = {checkpoint->tensors.items, checkpoint->tensors.count},
                    .stored = checkpoint};
}

Contents contents_of_ref(Ref *ref) {
  Checkpoint *holder = ref->holder;
  return (Contents){.ref = ref,
                    .file = ref->tensor->owner->name,
                    .tensors = {&ref->tensor, 1},
                    .stored = holder->borrowed.count ? holder->borrowed.items[0] : holder};
}

static Checkpoint *owner_of(const Contents *contents) {
  return contents->ref ? contents->ref->holder : contents->checkpoint;
}

Contents contents_share(const Contents *contents) {
  owner_of(contents)->references++;
  return *contents;
}

void contents_release(Contents *contents) {
  checkpoint_release(owner_of(contents));
  *contents = (Contents){0};
}

bool contents_are_whole(const Contents *contents, Error *error) {
  return contents->ref || checkpoint_is_whole(contents->checkpoint, error);
}

bool contents_find(const Contents *contents, Text name, uint64_t occurrence, Tensor **tensor,
                   Error *error) {
  if (contents->ref) {
    bool is_it = occurrence == 0 && text_equal(name, contents->ref->tensor->name);
    *tensor = is_it ? contents->ref->tensor : NULL;
    return true;
  }
  if (!checkpoint_index(contents->checkpoint, error)) return false;
  *tensor = checkpoint_find_occurrence(contents->checkpoint, name, occurrence);
  return true;
}

static bool list_variables_of(Tensor *tensor, Arena *arena, Variables *variables, Error *error) {
  Variable *variable;
  if (!tensor_variable(tensor, &variable, error)) return false;
  if (!variable) return true;
  // Only the parts of a partitioned variable share a tensor, and they have smaller shapes.
  if (shape_equal(variable->shape, variable->tensor->shape))
    return APPEND(arena, *variables, variable, error);
  const Variables *all = &variable->owner->variables;
  for (size_t i = 0; i < all->count; i++) {
    if (all->items[i]->tensor != variable->tensor) continue;
    if (!APPEND(arena, *variables, all->items[i], error)) return false;
  }
  return true;
}

bool contents_variables(const Contents *contents, Arena *arena, Variables *variables,
                        Error *error) {
  *variables = (Variables){0};
  if (contents->ref) return list_variables_of(contents->ref->tensor, arena, variables, error);
  if (!checkpoint_load_variables(contents->checkpoint, error)) return false;
  *variables = contents->checkpoint->variables;
  return true;
}
