// A record is opened only when it is needed, as a PyTorch checkpoint of its own, which is released
// as soon as it has been looked at.
#include "format/pytorch/container.h"
#include "format/pytorch/distributed.h"
#include "format/pytorch/load.h"
#include "model/globals.h"

typedef struct {
  Checkpoint *checkpoint;
  Extent range; // which the checkpoint borrows
} Opened;

static void close_record(Opened *opened) {
  Checkpoint *checkpoint = opened->checkpoint;
  // Their file outlives them.
  for (size_t i = 0; checkpoint && i < checkpoint->archives.count; i++) {
    ZipArchive *archive = &checkpoint->archives.items[i];
    for (size_t j = 0; j < archive->n_members; j++) extent_release(&archive->members[j].extent);
  }
  checkpoint_release(checkpoint);
}

// It must be closed, however this went.
static bool open_record(const Record *record, Opened *opened, Error *error) {
  *opened = (Opened){.range = record->range};
  Extent *range = &opened->range;
  if (!file_holds(range->file, range->offset, range->size, error)) return false;
  opened->checkpoint = checkpoint_new(record->owner->snapshot, "its zip", error);
  if (!opened->checkpoint) return false;
  if (torch_open_zip(opened->checkpoint, range, error)) return true;
  // The file has all of the record, and the index says that it is a zip.
  if (error->fault == FAULT_TRUNCATED || error->fault == FAULT_NOT_CHECKPOINT)
    return malformed(error, "it is no whole zip from torch.save: the file is damaged, or is from "
                            "another save than the index");
  return false;
}

static bool blame_record(const Record *record, Error *error) {
  const Extent *range = &record->range;
  if (error_is_fatal(error)) return false;
  error->blamed = false;
  bool names_file = text_starts(text_of(error->message), range->file->path);
  if (!names_file) error_wrap(error, "%s, at offset %" PRIu64, range->file->path, range->offset);
  if (record->value_name.data) error_wrap(error, "value '%s'", shown(record->value_name).text);
  return false;
}

// All but the one whose extent is `spared`.
static bool verify_members(const Opened *opened, const Extent *spared, Error *error) {
  const ZipArchive *archive = &opened->checkpoint->archives.items[0];
  for (size_t i = 0; i < archive->n_members; i++) {
    ZipMember *member = &archive->members[i];
    if (!zip_locate(member, error)) return false;
    if (&member->extent != spared && !extent_verify(&member->extent, error)) return false;
  }
  return true;
}

bool distributed_verify_record(void *record, Error *error) {
  Opened opened;
  bool ok = open_record(record, &opened, error) && verify_members(&opened, NULL, error);
  close_record(&opened);
  return ok || blame_record(record, error);
}

// The tensor that the record holds, if it is the chunk that the index describes.
static const Tensor *find_chunk(const Opened *opened, const Dtype *dtype, Shape shape,
                                Error *error) {
  const Checkpoint *checkpoint = opened->checkpoint;
  const Tensor *chunk = checkpoint->tensors.count ? checkpoint->tensors.items[0] : NULL;
  if (!chunk || chunk->name.size)
    error_set(error, FAULT_INDEX_MISMATCH, "it holds no tensor, where the index has one");
  else if (chunk->flaw)
    error_set(error, chunk->flaw->fault, "%s", chunk->flaw->message);
  else if (strcmp(chunk->dtype->name, dtype->name) != 0 || !shape_equal(chunk->shape, shape))
    error_set(error, FAULT_INDEX_MISMATCH, "it holds %s %s, where the index has %s %s",
              chunk->dtype->name, shape_shown(chunk->shape).text, dtype->name,
              shape_shown(shape).text);
  else if (chunk->is_undecoded || chunk->quantization || !chunk->pieces->locate)
    error_set(error, FAULT_UNSUPPORTED, "its chunk is not a plain, dense tensor");
  else
    return chunk;
  return NULL;
}

static bool adopt_chunk(const Opened *opened, Tensor *tensor, Piece *piece, Error *error) {
  const Tensor *chunk = find_chunk(opened, tensor->dtype, piece_shape(tensor, piece), error);
  if (!chunk) return false;
  const Piece *stored = chunk->pieces;
  if (!verify_members(opened, stored->extent, error)) return false;
  Encoding encoding = stored->encoding;
  if (encoding.strides) {
    size_t size = (size_t)tensor->shape.rank * sizeof *encoding.strides;
    encoding.strides = arena_copy(&tensor->owner->arena, encoding.strides, size, error);
    if (!encoding.strides) return false;
  }
  extent_release(stored->extent);
  extent_release(piece->extent);
  *piece->extent = *stored->extent;
  piece->encoding = encoding;
  piece->offset = stored->offset;
  piece->size = stored->size;
  piece->crc = stored->crc;
  piece->has_crc = stored->has_crc;
  piece->locate = NULL;
  return true;
}

bool distributed_locate_chunk(Tensor *tensor, Piece *piece, Error *error) {
  const Record *record = piece->locator;
  Opened opened;
  bool ok = open_record(record, &opened, error) && adopt_chunk(&opened, tensor, piece, error);
  close_record(&opened);
  return ok || blame_record(record, error);
}

// What `metadata` has gathered from the records so far.
typedef struct {
  Json *values;
  NameIndex globals;
  bool is_abridged;
} Gathered;

static bool gather_value(const Opened *opened, Text name, Gathered *gathered, Error *error) {
  enum { MOST_BYTES = 64 * MIB };
  Arena *arena = gathered->values->children.arena;
  if (arena->size > MOST_BYTES) {
    gathered->is_abridged = true;
    return true;
  }
  Json *own = json_new(arena, json_object(), error);
  if (!own || !torch_add_metadata(opened->checkpoint, own, error)) return false;
  if (json_get(own, "abridged")) gathered->is_abridged = true;
  return json_put_at(gathered->values, name, *json_get(own, "values"), error) != NULL;
}

static bool gather(const Record *record, Gathered *gathered, Error *error) {
  Arena *arena = gathered->values->children.arena;
  Opened opened;
  bool ok = open_record(record, &opened, error) &&
            globals_add(&gathered->globals, arena, torch_globals(opened.checkpoint), error);
  if (ok && record->value_name.data)
    ok = gather_value(&opened, record->value_name, gathered, error);
  close_record(&opened);
  return ok || blame_record(record, error);
}

static bool put_if_recorded(Json *object, const char *key, Text text, Error *error) {
  return !text.data || json_put(object, key, json_string(text), error);
}

bool distributed_add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Distributed *state = checkpoint->state;
  if (!state) return true;
  if (!put_if_recorded(object, "version", state->version, error)) return false;
  if (!put_if_recorded(object, "save_id", state->save_id, error)) return false;
  Gathered gathered = {.values = json_put(object, "values", json_object(), error)};
  if (!gathered.values) return false;
  if (!globals_add(&gathered.globals, object->children.arena, &state->globals, error)) return false;
  for (size_t i = 0; i < state->n_records; i++)
    if (!gather(&state->records[i], &gathered, error)) return false;
  if (gathered.is_abridged && !json_put(object, "abridged", json_boolean(true), error))
    return false;
  return globals_put(&gathered.globals, object, error);
}
