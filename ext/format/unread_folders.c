// Checkpoints that are folders, in formats that are not read. They are claimed so that a search
// reports them, where it would otherwise find nothing or misread their files.
#include "model/format.h"

extern const Format orbax_format;

static bool claim_all(Finder *finder, Text folder, const char *main_file, const Format *format,
                      FolderClaim *claim, Error *error) {
  const char *name = path_with(finder->arena, folder, "", error);
  const char *path = path_join(finder->arena, folder, text_of(main_file), error);
  if (!name || !path) return false;
  *claim = (FolderClaim){.location = {name, path, format}, .is_exclusive = true};
  return true;
}

// Older versions keep the tree in "checkpoint", as a MessagePack map. TensorFlow's is text.
static bool has_packed_tree(Finder *finder, Text folder, bool *has_tree, Error *error) {
  enum { SMALLEST_MAP = 0x81, LARGEST_SMALL_MAP = 0x8f, MAP_16 = 0xde };
  *has_tree = false;
  if (snapshot_kind(finder->snapshot, folder, "/checkpoint") != PATH_FILE) return true;
  const char *path = path_join(finder->arena, folder, TEXT("checkpoint"), error);
  if (!path) return false;
  File file;
  file_init(&file, finder->snapshot, path);
  uint8_t head[2] = {0};
  bool ok = file.size < sizeof head || file_read(&file, 0, sizeof head, head, error);
  file_close(&file);
  // HDF5 starts as a map of nine would, but not with a key.
  bool is_small_map =
      head[0] >= SMALLEST_MAP && head[0] <= LARGEST_SMALL_MAP && !is_letter(head[1]);
  *has_tree = is_small_map || head[0] == MAP_16;
  return ok;
}

static bool claim_orbax(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  if (snapshot_kind(finder->snapshot, folder, "/_METADATA") == PATH_FILE)
    return claim_all(finder, folder, "_METADATA", &orbax_format, claim, error);
  bool has_tree;
  if (!has_packed_tree(finder, folder, &has_tree, error)) return false;
  return !has_tree || claim_all(finder, folder, "checkpoint", &orbax_format, claim, error);
}

static bool is_unfinished_orbax(Snapshot *snapshot, const char *path) {
  (void)snapshot;
  return text_contains(path_base(text_of(path)), ".orbax-checkpoint-tmp");
}

static bool refuse_orbax(Checkpoint *checkpoint, Extent *whole, Error *error) {
  (void)checkpoint;
  (void)whole;
  return fail(error, FAULT_UNSUPPORTED, "it is an Orbax checkpoint: that format is not read");
}

const Format orbax_format = {
    .name = "orbax",
    .is_item = true,
    .claim_folder = claim_orbax,
    .is_unfinished = is_unfinished_orbax,
    .open = refuse_orbax,
};
