#include "write/dequantize.h"

#include "format/safetensors/types.h"
#include "ops/schemes/whole.h"
#include "write/json_file.h"

typedef LIST(WriteItem) Items;

bool check_can_dequantize(Checkpoint *base, Error *error) {
  if (!checkpoint_find_assemblies(base, error)) return false;
  if (base->assemblies.count == 0)
    return misuse(error, "%s has no weight that is stored as several tensors, to dequantize",
                  base->name);
  if (base->format == &safetensors_format) return true;
  return misuse(error,
                "`dequantize` is for a model in safetensors, which %s is not. Give variables.ref "
                "to tensor_write instead",
                base->name);
}

Tensor *fit_to_whole(Assembly *assembly, Tensor *given, Error *error) {
  const Tensor *whole = assembly_whole(assembly, error);
  if (!whole) return NULL;
  bool is_held = !given->quantization && safetensors_writer.holds(given);
  if (is_held && shape_equal(whole->shape, given->shape)) return given;
  misuse(error, "it is %s, and can't be replaced by %s %s", shape_shown(whole->shape).text,
         given->dtype->name, shape_shown(given->shape).text);
  blame_tensor(whole, error);
  return NULL;
}

static bool holds_codes(const Tensor *tensor) {
  return tensor_is_part(tensor) && tensor == tensor->assembly->parts.items[0];
}

bool check_all_are_dequantized(const PatchJob *patch, Error *error) {
  for (size_t i = 0; i < patch->base->tensors.count; i++) {
    const Tensor *tensor = patch->base->tensors.items[i];
    if (holds_codes(tensor) && !patch->replacements[i])
      return misuse(error, "`dequantize` needs a ref for every quantized weight, and '%s' has none",
                    shown(tensor->assembly->name).text);
  }
  return true;
}

// What takes the tensor's place. It has no tensor if nothing does.
static WriteItem item_for(Tensor *old, Tensor *replacement) {
  if (tensor_is_part(old)) return (WriteItem){.name = old->assembly->name, .tensor = replacement};
  return (WriteItem){.name = old->name, .tensor = replacement ? replacement : old};
}

bool is_emptied(const PatchJob *patch, const PatchFile *file) {
  if (!patch->dequantizes) return false;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (item_for(placement->old, placement->replacement).tensor) return false;
  }
  return file->placements.count > 0;
}

static bool write_dequantized(const PatchJob *patch, const PatchFile *file, Output *output,
                              Error *error) {
  const Items *items = file->state;
  Json *metadata = json_new(&patch->holder->arena, json_object(), error);
  return metadata && safetensors_format.add_metadata(patch->base, metadata, error) &&
         safetensors_write_items(output, items->items, items->count, metadata, error);
}

bool plan_dequantized_file(PatchJob *patch, PatchFile *file, Error *error) {
  Arena *arena = &patch->holder->arena;
  Items *items = NEW(arena, Items, 1, error);
  if (!items) return false;
  // Even a file that is left with no tensors has a list.
  items->items = NEW(arena, WriteItem, file->placements.count, error);
  if (!items->items) return false;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    WriteItem item = item_for(placement->old, placement->replacement);
    if (item.tensor) items->items[items->count++] = item;
  }
  file->state = items;
  file->write = write_dequantized;
  return true;
}

static bool correct_total(Json *metadata, const char *key, uint64_t total, Error *error) {
  return !json_get(metadata, key) || json_put(metadata, key, json_integer((int64_t)total), error);
}

bool plan_dequantized_index(PatchJob *patch, PatchFile *file, Error *error) {
  Arena *arena = &patch->holder->arena;
  Json *index = patch_read_json(file->source, arena, error);
  Json *map = index ? json_new(arena, json_object(), error) : NULL;
  if (!map) return false;
  uint64_t bytes = 0, elements = 0;
  for (size_t i = 0; i < patch->base->tensors.count; i++) {
    Tensor *old = patch->base->tensors.items[i];
    WriteItem item = item_for(old, patch->replacements[i]);
    const Json *shard = json_get_at(json_get(index, "weight_map"), old->name);
    if (!item.tensor || !shard) continue;
    if (!json_put_at(map, item.name, *shard, error)) return false;
    bytes += item.tensor->bytes;
    elements += item.tensor->elements;
  }
  Json *metadata = (Json *)json_get(index, "metadata");
  return correct_total(metadata, "total_size", bytes, error) &&
         correct_total(metadata, "total_parameters", elements, error) &&
         json_put(index, "weight_map", *map, error) && patch_plan_json(file, index, error);
}

static Json *without_own_settings(const Json *config, Error *error) {
  static const char *const keys[] = {"quantization_config", "compression_config", NULL};
  Json *copy = json_new(config->children.arena, json_object(), error);
  for (const Json *member = json_first(config); copy && member; member = member->next) {
    if (text_is_any(member->key, keys)) continue;
    if (!json_put_at(copy, member->key, *member, error)) return NULL;
  }
  return copy;
}

Json *without_quantization(const Json *config, Error *error) {
  Json *copy = without_own_settings(config, error);
  const Json *of_text = json_get(copy, "text_config");
  if (!json_is(of_text, JSON_OBJECT)) return copy;
  of_text = without_own_settings(of_text, error);
  return of_text && json_put(copy, "text_config", *of_text, error) ? copy : NULL;
}
