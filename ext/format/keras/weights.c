#include "format/keras/weights.h"

#include <stdio.h>
#include <stdlib.h>

#include "container/hdf5/attribute.h"
#include "container/hdf5/walk.h"
#include "format/keras/tensor.h"
#include "io/path.h"

typedef struct {
  Checkpoint *checkpoint;
  Hdf5 file;
} Listing;

static bool remember(TextsByPath *map, Arena *arena, Text path, Text text, Error *error) {
  if (name_index_find(&map->places, path)) return true;
  if (!arena_text(arena, path, &path, error) || !arena_text(arena, text, &text, error))
    return false;
  size_t place = map->texts.count;
  return APPEND(arena, map->texts, text, error) &&
         name_index_add(&map->places, arena, path, place, error);
}

// A list that is too long for one attribute is cut into "weight_names0", "weight_names1" and so on.
static bool read_weight_names(const Hdf5Attributes *attributes, Texts *names, Error *error) {
  if (!hdf5_attribute_texts(attributes, "weight_names", names, error)) return false;
  for (size_t part = 0;; part++) {
    char attribute[40];
    snprintf(attribute, sizeof attribute, "weight_names%zu", part);
    size_t n_before = names->count;
    if (!hdf5_attribute_texts(attributes, attribute, names, error)) return false;
    if (names->count == n_before) return true;
  }
}

// A weight's name is its dataset's path from the group. HDF5 ignores doubled slashes in a path.
static void spell_weight_path(Buffer *path, Text group, Text name) {
  if (!text_starts(name, "/")) buffer_add_text(path, group);
  bool starts_part = true;
  for (size_t i = 0; i < name.size; i++) {
    bool is_slash = name.data[i] == '/';
    if (!is_slash && starts_part && path->size) buffer_add_byte(path, '/');
    if (!is_slash) buffer_add_byte(path, name.data[i]);
    starts_part = is_slash;
  }
}

static bool note_weight_names(Checkpoint *checkpoint, Text group, const Hdf5Attributes *attributes,
                              Error *error) {
  KerasState *state = checkpoint->state;
  Texts names = {0};
  Buffer path = {0};
  bool ok = read_weight_names(attributes, &names, error);
  for (size_t i = 0; ok && i < names.count; i++) {
    path.size = 0;
    spell_weight_path(&path, group, names.items[i]);
    ok = buffer_ok(&path, error) && hdf5_spend(attributes->file, path.size, error);
    ok = ok && remember(&state->weight_names, &checkpoint->arena, buffer_text(&path),
                        names.items[i], error);
  }
  buffer_free(&path);
  return ok;
}

static bool visit_group(void *context, Text path, const Hdf5Object *object, Error *error) {
  Listing *listing = context;
  Checkpoint *checkpoint = listing->checkpoint;
  KerasState *state = checkpoint->state;
  Hdf5Attributes attributes;
  if (!hdf5_list_attributes(&listing->file, object, &attributes, error)) return false;
  if (!note_weight_names(checkpoint, path, &attributes, error)) return false;
  if (!text_is(path_base(path), "vars")) return true;
  Text name;
  if (!hdf5_attribute_text(&attributes, "name", &name, error)) return false;
  return name.size == 0 || remember(&state->layer_names, &checkpoint->arena, path, name, error);
}

static bool visit_dataset(void *context, Text path, const Hdf5Object *object, Error *error) {
  Listing *listing = context;
  return keras_add_tensor(listing->checkpoint, &listing->file, path, object, error);
}

static int compare_names(const void *first, const void *second) {
  const Tensor *const *a = first, *const *b = second;
  return text_compare_natural((*a)->name, (*b)->name);
}

static bool list(Listing *listing, Extent *extent, Error *error) {
  Checkpoint *checkpoint = listing->checkpoint;
  Hdf5 *file = &listing->file;
  size_t first = checkpoint->tensors.count;
  if (!hdf5_open(file, extent, error)) return false;
  if (!hdf5_walk(file, visit_group, visit_dataset, listing, error)) return false;
  size_t count = checkpoint->tensors.count - first;
  if (count) qsort(checkpoint->tensors.items + first, count, sizeof(Tensor *), compare_names);

  uint64_t end = file->base + file->end;
  if (end == extent->size || extent->compression) return true;
  return checkpoint_note_unused(checkpoint, extent, end, extent->size, error);
}

bool keras_list_weights(Checkpoint *checkpoint, Extent *extent, Error *error) {
  KerasState *state = checkpoint->state;
  Listing listing = {.checkpoint = checkpoint};
  bool ok = list(&listing, extent, error);
  hdf5_close(&listing.file);
  if (ok && !state->weights) state->weights = extent;
  return ok || (extent->checksum && extent_explain(extent, error));
}
