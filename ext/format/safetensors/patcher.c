// The tensors keep their order. The header is written again only if a shape changes.
#include <stdlib.h>

#include "format/patch.h"
#include "format/safetensors/types.h"

typedef struct {
  const Edits *edits;
  Arena *arena;
  NameIndex resized; // from a tensor's name to its place in `edits`
  uint64_t data_start;
  Buffer *header;
} Rewrite;

static bool rewrite_member(void *context, Text key, const Json *entry, Error *error) {
  Rewrite *rewrite = context;
  if (text_is(key, SAFETENSORS_METADATA_KEY)) {
    safetensors_add_metadata_member(rewrite->header, entry);
    return true;
  }
  // The reader has accepted this header, but the file may be being written to.
  const Json *start = json_first(json_get(entry, "data_offsets"));
  const Json *shape = json_get(entry, "shape"), *dtype = json_get(entry, "dtype");
  bool is_sound = json_is(start, JSON_INTEGER) && json_is(start->next, JSON_INTEGER);
  if (!is_sound || !shape || !dtype) return fail_changed(error, shown(key).text);

  uint64_t offset = edits_move(rewrite->edits, rewrite->data_start + (uint64_t)start->integer);
  uint64_t size = (uint64_t)start->next->integer - (uint64_t)start->integer;
  json_write_string(rewrite->header, key);
  buffer_add_text(rewrite->header, TEXT(":{\"dtype\":"));
  json_write(rewrite->header, dtype);
  buffer_add_text(rewrite->header, TEXT(",\"shape\":"));
  const NameEntry *found = name_index_find(&rewrite->resized, key);
  if (found) {
    const Edit *edit = &rewrite->edits->items[found->value];
    offset = edit_new_offset(edit);
    size = edit->values->bytes;
    shape_write(rewrite->header, edit->values->shape);
  } else {
    json_write(rewrite->header, shape);
  }
  safetensors_end_entry(rewrite->header, offset - rewrite->data_start, size);
  return true;
}

static bool rewrite_header(Rewrite *rewrite, File *source, Error *error) {
  uint64_t size;
  if (!file_read(source, 0, sizeof size, &size, error)) return false;
  if (size > MAX_HEADER_BYTES) return fail_changed(error, source->path);
  rewrite->data_start = SAFETENSORS_LENGTH_BYTES + size;
  for (size_t i = 0; i < rewrite->edits->count; i++)
    if (!name_index_add(&rewrite->resized, rewrite->arena, rewrite->edits->items[i].name, i, error))
      return false;
  char *json = allocate(size, error);
  if (!json) return false;
  safetensors_start_header(rewrite->header);
  bool ok = file_read(source, SAFETENSORS_LENGTH_BYTES, size, json, error) &&
            json_each_member((Text){json, size}, rewrite_member, rewrite, error);
  free(json);
  return ok && safetensors_end_header(rewrite->header, error);
}

static bool plan(PatchJob *job, PatchFile *file, Error *error) {
  if (!patch_resizes(file)) return patch_plan_in_place(job, file, error);
  Edits edits;
  if (!patch_file_edits(job, file, &edits, error)) return false;
  Buffer header = {0};
  Rewrite rewrite = {.edits = &edits, .arena = &job->holder->arena, .header = &header};
  bool ok = rewrite_header(&rewrite, file->source, error) &&
            splice_set_head(&file->splice, buffer_text(&header), error);
  buffer_free(&header);
  if (!ok) return false;
  Extent *whole = checkpoint_add_extent(job->holder, whole_file(file->source), error);
  return whole && splice_add_edited(&file->splice, whole, rewrite.data_start, &edits, NULL, error);
}

const Patcher safetensors_patcher = {.plan = plan, .shape_problem = no_shape_problem};
