// A format that test_sources.py adds to the registry. A checkpoint is a folder with a MANIFEST, or
// a file that starts as HDF5 does. Its one tensor is the bytes of that file.
#include "model/format.h"

extern const Format toy_format;

static bool claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  if (snapshot_kind(finder->snapshot, folder, "/MANIFEST") != PATH_FILE) return true;
  const char *name = path_with(finder->arena, folder, "", error);
  const char *manifest = path_join(finder->arena, folder, TEXT("MANIFEST"), error);
  if (!name || !manifest) return false;
  *claim = (FolderClaim){{name, manifest, &toy_format}, .is_exclusive = true};
  return true;
}

static Match probe(const Probe *probe) {
  return text_starts(probe->head, "\x89HDF") ? MATCH_POSSIBLE : MATCH_NO;
}

static bool open_toy(Checkpoint *checkpoint, Extent *whole, Error *error) {
  int64_t size = (int64_t)whole->size;
  Shape shape = {1, &size};
  Tensor *tensor = checkpoint_add_tensor(checkpoint, TEXT("bytes"), DTYPE(UINT8), shape, error);
  return tensor && tensor_add_piece(tensor, whole, error);
}

const Format toy_format = {
    .name = "toy",
    .suffixes = (const char *const[]){".h5", NULL},
    .claim_folder = claim_folder,
    .probe = probe,
    .open = open_toy,
};
