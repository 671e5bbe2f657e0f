#include "format/orbax/folder.h"

#include "format/orbax/records.h"
#include "format/orbax/store.h"

// TensorFlow's file of that name is text.
static bool has_packed_tree(Finder *finder, Text folder, bool *has_tree, Error *error) {
  enum { SMALLEST_MAP = 0x81, LARGEST_SMALL_MAP = 0x8f, MAP_16 = 0xde, MAP_32 = 0xdf };
  *has_tree = false;
  if (snapshot_kind(finder->snapshot, folder, "/" PACKED_TREE) != PATH_FILE) return true;
  const char *path = path_join(finder->arena, folder, TEXT(PACKED_TREE), error);
  if (!path) return false;
  enum { TELLING_BYTES = 2 };
  Text head;
  if (!file_read_head(finder->snapshot, path, TELLING_BYTES, finder->arena, &head, error))
    return false;
  if (head.size < TELLING_BYTES) return true;
  uint8_t tag = (uint8_t)head.data[0];
  // HDF5 starts as a map of nine would, but not with a key.
  bool is_small_map = tag >= SMALLEST_MAP && tag <= LARGEST_SMALL_MAP && !is_letter(head.data[1]);
  *has_tree = is_small_map || tag == MAP_16 || tag == MAP_32;
  return true;
}

// Leaves `name` alone if the folder is not Orbax's. A save that was cut short has only a store.
static bool find_main_file(Finder *finder, Text folder, const char **name, Error *error) {
  Snapshot *snapshot = finder->snapshot;
  if (snapshot_kind(snapshot, folder, "/" TREE_RECORD) == PATH_FILE) {
    *name = TREE_RECORD;
    return true;
  }
  bool has_tree;
  if (!has_packed_tree(finder, folder, &has_tree, error)) return false;
  if (has_tree)
    *name = PACKED_TREE;
  else if (snapshot_kind(snapshot, folder, "/" FIRST_PROCESS) == PATH_FOLDER)
    *name = OCDBT_MANIFEST;
  else if (snapshot_kind(snapshot, folder, "/_sharding") == PATH_FILE)
    *name = "_sharding";
  return true;
}

bool orbax_claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  const char *main_file = NULL;
  if (!find_main_file(finder, folder, &main_file, error)) return false;
  if (!main_file) return true;
  const char *name = path_with(finder->arena, folder, "", error);
  const char *path = name ? path_join(finder->arena, folder, text_of(main_file), error) : NULL;
  if (!path) return false;
  *claim = (FolderClaim){.location = {name, path, &orbax_format}, .is_exclusive = true};
  return true;
}

bool orbax_claim(Finder *finder, Text path, Location *location, Error *error) {
  static const char *const names[] = {TREE_RECORD, PACKED_TREE, OCDBT_MANIFEST, NULL};
  if (!text_is_any(path_base(path), names)) return true;
  FolderClaim claim = {0};
  if (!orbax_claim_folder(finder, path_folder(path), &claim, error)) return false;
  *location = claim.location;
  return true;
}

bool orbax_is_unfinished_save(Snapshot *snapshot, const char *path) {
  return text_contains(path_base(text_of(path)), UNFINISHED_MARK) &&
         snapshot_status(snapshot, path).kind == PATH_FOLDER;
}
