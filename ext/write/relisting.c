#include "write/relisting.h"

#include "format/safetensors/types.h"
#include "ops/schemes/assembly.h"
#include "write/json_file.h"

typedef LIST(WriteItem) Items;

// The last file that holds tensors. NULL if nothing is added, or there is none.
static const PatchFile *file_for_additions(const PatchJob *patch) {
  for (size_t i = patch->additions.count ? patch->files.count : 0; i--;)
    if (patch->files.items[i]->placements.count) return patch->files.items[i];
  return NULL;
}

bool place_additions(PatchJob *patch, Error *error) {
  patch->enlarged = file_for_additions(patch);
  if (patch->enlarged || patch->additions.count == 0) return true;
  return misuse(error, "%s has no tensors to add to. Use tensor_write", patch->base->name);
}

bool is_relisted(const PatchJob *patch, const PatchFile *file) {
  return patch->dequantizes || file == patch->enlarged;
}

// What takes the tensor's place. It has no tensor if nothing does.
static WriteItem item_for(const PatchJob *patch, Tensor *old, Tensor *replacement) {
  if (patch->dequantizes && tensor_is_part(old))
    return (WriteItem){.name = old->assembly->name, .tensor = replacement};
  return (WriteItem){.name = old->name, .tensor = replacement ? replacement : old};
}

bool is_emptied(const PatchJob *patch, const PatchFile *file) {
  if (!patch->dequantizes || file == patch->enlarged) return false;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (item_for(patch, placement->old, placement->replacement).tensor) return false;
  }
  return file->placements.count > 0;
}

static bool write_relisted(const PatchJob *patch, const PatchFile *file, Output *output,
                           Error *error) {
  const Items *items = file->state;
  Json *metadata = json_new(&patch->holder->arena, json_object(), error);
  return metadata && safetensors_format.add_metadata(patch->base, metadata, error) &&
         safetensors_write_items(output, items->items, items->count, metadata, error);
}

bool plan_relisted_file(PatchJob *patch, PatchFile *file, Error *error) {
  Arena *arena = &patch->holder->arena;
  Items *items = NEW(arena, Items, 1, error);
  if (!items) return false;
  size_t n_added = file == patch->enlarged ? patch->additions.count : 0;
  // Even a file that is left with no tensors has a list.
  items->items = NEW(arena, WriteItem, file->placements.count + n_added, error);
  if (!items->items) return false;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    WriteItem item = item_for(patch, placement->old, placement->replacement);
    if (item.tensor) items->items[items->count++] = item;
  }
  for (size_t i = 0; i < n_added; i++) items->items[items->count++] = patch->additions.items[i];
  file->state = items;
  file->write = write_relisted;
  return true;
}

static bool correct_total(Json *metadata, const char *key, uint64_t total, Error *error) {
  return !json_get(metadata, key) || json_put(metadata, key, json_integer((int64_t)total), error);
}

typedef struct {
  const Json *old_map;
  Json *map;
  uint64_t bytes, elements;
} Listing;

// Puts the item in the shard that held `neighbour`.
static bool list_beside(Listing *listing, WriteItem item, const Tensor *neighbour, Error *error) {
  const Json *shard = json_get_at(listing->old_map, neighbour->name);
  if (!item.tensor || !shard) return true;
  listing->bytes += item.tensor->bytes;
  listing->elements += item.tensor->elements;
  return json_put_at(listing->map, item.name, *shard, error);
}

// A shard may hold tensors that its index leaves out.
static const Tensor *first_listed(const Listing *listing, const PatchFile *file) {
  size_t place = 0;
  while (place + 1 < file->placements.count &&
         !json_get_at(listing->old_map, file->placements.items[place].old->name))
    place++;
  return file->placements.items[place].old;
}

static bool list_all(Listing *listing, const PatchJob *patch, Error *error) {
  for (size_t i = 0; i < patch->base->tensors.count; i++) {
    Tensor *old = patch->base->tensors.items[i];
    if (!list_beside(listing, item_for(patch, old, patch->replacements[i]), old, error))
      return false;
  }
  if (!patch->enlarged) return true;
  const Tensor *neighbour = first_listed(listing, patch->enlarged);
  for (size_t i = 0; i < patch->additions.count; i++)
    if (!list_beside(listing, patch->additions.items[i], neighbour, error)) return false;
  return true;
}

bool plan_relisted_index(PatchJob *patch, PatchFile *file, Error *error) {
  Arena *arena = &patch->holder->arena;
  Json *index = patch_read_json(file->source, arena, error);
  if (!index) return false;
  Listing listing = {json_get(index, "weight_map"), .map = json_new(arena, json_object(), error)};
  if (!listing.map || !list_all(&listing, patch, error)) return false;
  Json *metadata = (Json *)json_get(index, "metadata");
  return correct_total(metadata, "total_size", listing.bytes, error) &&
         correct_total(metadata, "total_parameters", listing.elements, error) &&
         json_put(index, "weight_map", *listing.map, error) && patch_plan_json(file, index, error);
}
