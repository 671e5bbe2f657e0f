// A lone .npy file, or an .npz: a zip of them.
#include "container/zip.h"
#include "format/numpy/npy.h"

// A zip that holds other files too is just an archive, unless its name says otherwise.
static bool is_npz(const ZipArchive *archive, const File *file) {
  if (text_ends_folded(text_of(file->path), ".npz")) return true;
  for (size_t i = 0; i < archive->members.count; i++)
    if (!text_ends(archive->members.items[i].name, ".npy")) return false;
  return archive->members.count;
}

static bool open_npz(Checkpoint *checkpoint, File *file, Error *error) {
  ZipArchive archive;
  if (!zip_list(&archive, file, &checkpoint->arena, error)) return false;
  if (!is_npz(&archive, file))
    return decline(error, "it is a zip archive; unpack it, and name what is inside");
  for (size_t i = 0; i < archive.members.count; i++) {
    Text name = archive.members.items[i].name;
    if (!text_drop(&name, ".npy")) continue;
    Extent *extent = zip_member_extent(&archive.members.items[i], error);
    if ((!extent || !npy_add_tensor(checkpoint, name, extent, error)) &&
        (error->blamed || !checkpoint_defer(checkpoint, name, true, error)))
      return false;
  }
  return true;
}

static bool open_numpy(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  Probe probe;
  if (!probe_file(&probe, file, error)) return false;
  if (zip_has_magic(probe.head)) return open_npz(checkpoint, file, error);
  Extent *extent = checkpoint_add_extent(checkpoint, whole_file(file), error);
  return extent && npy_add_tensor(checkpoint, TEXT(""), extent, error);
}

static Match probe(const Probe *probe) {
  return text_starts(probe->head, NPY_MAGIC) ? MATCH_CERTAIN
         : zip_has_magic(probe->head)        ? MATCH_POSSIBLE
                                             : MATCH_NO;
}

const Format numpy_format = {
    .name = "numpy",
    .suffixes = (const char *const[]){".npy", ".npz", NULL},
    .probe = probe,
    .open = open_numpy,
    .writer = &npz_writer,
};
