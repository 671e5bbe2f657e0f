// A lone .npy file, or an .npz: a zip of them.
#include "container/pickle.h"
#include "container/range.h"
#include "container/zip.h"
#include "format/numpy/npy.h"
#include "model/globals.h"

// A zip that holds other files too is just an archive, unless its name says otherwise.
static bool is_npz(const ZipArchive *archive, const Extent *range) {
  if (text_ends_folded(range_path(range), ".npz")) return true;
  for (size_t i = 0; i < archive->n_members; i++)
    if (!text_ends(archive->members[i].name, ".npy")) return false;
  return archive->n_members > 0;
}

// A member that can't be listed leaves the others to be checked.
static bool add_member(Checkpoint *checkpoint, ZipMember *member, Error *error) {
  Text name = member->name;
  if (!text_drop(&name, ".npy")) return true;
  if (zip_locate(member, error) && npy_add_tensor(checkpoint, name, &member->extent, error))
    return true;
  member->is_reported = true;
  return !error->blamed && checkpoint_defer(checkpoint, name, true, error);
}

static bool open_npz(Checkpoint *checkpoint, Extent *range, Error *error) {
  ZipArchive archive;
  if (!zip_list(&archive, range, &checkpoint->arena, error)) return false;
  if (!is_npz(&archive, range))
    return decline(error, "it is a zip archive; unpack it, and name what is inside");
  for (size_t i = 0; i < archive.n_members; i++)
    if (!add_member(checkpoint, &archive.members[i], error)) return false;
  return APPEND(&checkpoint->arena, checkpoint->archives, archive, error);
}

static bool open_numpy(Checkpoint *checkpoint, Extent *range, Error *error) {
  RangeHead head;
  if (!range_accept(range, error) || !range_read_head(range, &head, error)) return false;
  if (zip_has_magic(head.text)) return open_npz(checkpoint, range, error);
  return npy_add_tensor(checkpoint, TEXT(""), range, error);
}

static Match probe(const Probe *probe) {
  if (text_starts(probe->head, NPY_MAGIC)) return MATCH_CERTAIN;
  return zip_has_magic(probe->head) ? MATCH_POSSIBLE : MATCH_NO;
}

static bool add_globals_of(const Tensor *tensor, NameIndex *globals, Arena *arena, Error *error) {
  const Piece *piece = tensor->pieces;
  Stream stream;
  stream_init(&stream, piece->extent, piece->offset, piece->offset + piece->size);
  Arena scratch = {.limit = MAX_PARSED_BYTES};
  Pickle pickle;
  bool ok = pickle_read(&stream, &scratch, &pickle, error);
  ok = ok ? extent_verify(piece->extent, error) : extent_explain(piece->extent, error);
  ok = ok && globals_add(globals, arena, &pickle.globals, error);
  arena_free(&scratch);
  return ok || blame_tensor(tensor, error);
}

// An array of objects is a pickle.
static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  NameIndex globals = {0};
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    const Tensor *tensor = checkpoint->tensors.items[i];
    if (tensor->withheld && !add_globals_of(tensor, &globals, object->children.arena, error))
      return false;
  }
  return globals.entries.count == 0 || globals_put(&globals, object, error);
}

const Format numpy_format = {
    .name = "numpy",
    .suffixes = (const char *const[]){".npy", ".npz", NULL},
    .may_hold_results = true,
    .probe = probe,
    .open = open_numpy,
    .add_metadata = add_metadata,
    .writer = &npz_writer,
    .patcher = &npz_patcher,
};
