#include "write/patch_files.h"

#include "write/json_file.h"
#include "write/relisting.h"

static bool add_placements(PatchJob *patch, size_t place, Error *error) {
  Tensor *tensor = patch->base->tensors.items[place];
  Tensor *replacement = patch->replacements[place];
  bool is_placed = tensor->n_pieces > 0;
  for (Piece *piece = tensor->pieces; piece < tensor->pieces + tensor->n_pieces; piece++) {
    Extent *extent = piece->extent;
    PatchFile *file = extent ? patch_find_file(patch, extent->file->path) : NULL;
    if (file && !file_holds(extent->file, extent->offset, extent_stored_size(extent), error))
      return blame_tensor(tensor, error);
    is_placed &= file != NULL;
    Placement placement = {tensor, piece, replacement};
    if (file && !APPEND(&patch->holder->arena, file->placements, placement, error)) return false;
  }
  return is_placed || !replacement || refuse_replacing(tensor, "it has no place of its own", error);
}

bool list_patch_files(PatchJob *patch, Error *error) {
  const Checkpoint *base = patch->base;
  for (size_t i = 0; i < base->files.count; i++) {
    File *file = base->files.items[i];
    if (file->memory || patch_find_file(patch, file->path)) continue;
    if (!file_holds(file, 0, 0, error) || !patch_add_file(patch, file, error)) return false;
  }
  for (size_t i = 0; i < base->tensors.count; i++)
    if (!add_placements(patch, i, error)) return false;
  return place_additions(patch, error);
}

static bool is_json(const PatchFile *file) {
  return file->placements.count == 0 && text_ends_folded(text_of(file->source->path), ".json");
}

bool is_patch_index(const PatchJob *patch, const PatchFile *file) {
  return file == patch->files.items[0] && is_json(file);
}

static bool add_to_total(Json *metadata, const char *key, int64_t growth, Error *error) {
  const Json *total = json_get(metadata, key);
  if (!json_is(total, JSON_INTEGER)) return true;
  int64_t sum = (int64_t)((uint64_t)total->integer + (uint64_t)growth);
  return json_put(metadata, key, json_integer(sum), error);
}

// It stays as it is, unless its totals have changed.
static bool plan_index(PatchJob *patch, PatchFile *file, Error *error) {
  if (patch->dequantizes || patch->enlarged) return plan_relisted_index(patch, file, error);
  int64_t more_bytes = 0, more_elements = 0;
  for (size_t i = 0; i < patch->base->tensors.count; i++) {
    const Tensor *old = patch->base->tensors.items[i], *new = patch->replacements[i];
    if (!new) continue;
    more_bytes += (int64_t) new->bytes - (int64_t)old->bytes;
    more_elements += (int64_t) new->elements - (int64_t)old->elements;
  }
  if (more_bytes == 0 && more_elements == 0) return patch_plan_in_place(patch, file, error);
  Json *index = patch_read_json(file->source, &patch->holder->arena, error);
  if (!index) return false;
  Json *metadata = (Json *)json_get(index, "metadata");
  return add_to_total(metadata, "total_size", more_bytes, error) &&
         add_to_total(metadata, "total_parameters", more_elements, error) &&
         patch_plan_json(file, index, error);
}

static bool plan_file(PatchJob *patch, PatchFile *file, bool is_own, Error *error) {
  if (file->splice.size) return true;
  if (is_patch_index(patch, file)) return plan_index(patch, file, error);
  if (!is_own || is_json(file)) return patch_plan_in_place(patch, file, error);
  if (is_relisted(patch, file)) return plan_relisted_file(patch, file, error);
  return patch->base->format->patcher->plan(patch, file, error);
}

bool plan_patch_files(PatchJob *patch, size_t n_own, Error *error) {
  for (size_t i = patch->files.count; i--;) {
    if (plan_file(patch, patch->files.items[i], i < n_own, error)) continue;
    error_blame(error, patch->base->name, (Text){0});
    return false;
  }
  return true;
}

bool write_patch_file(const PatchJob *patch, const PatchFile *file, Output *output, Error *error) {
  bool ok = file->write ? file->write(patch, file, output, error)
                        : splice_write(&file->splice, output, error);
  return ok && file_unchanged(file->source, error) && output_close(output, error);
}
