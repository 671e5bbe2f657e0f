// Finding PyTorch's distributed checkpoints. Any of the files of one stands for its folder.
#include "format/pytorch/distributed.h"

#include "model/format.h"

extern const Format distributed_format;

static bool locate_folder(Finder *finder, Text folder, Location *location, Error *error) {
  const char *name = path_with(finder->arena, folder, "", error);
  if (!name) return false;
  const char *index = path_join(finder->arena, folder, TEXT(DISTRIBUTED_INDEX), error);
  if (!index) return false;
  *location = (Location){name, index, &distributed_format};
  return true;
}

// Other programs have files of that name too.
static bool has_index(Finder *finder, Text folder, bool *is_there, Error *error) {
  *is_there = false;
  if (snapshot_kind(finder->snapshot, folder, "/" DISTRIBUTED_INDEX) != PATH_FILE) return true;
  const char *path = path_join(finder->arena, folder, TEXT(DISTRIBUTED_INDEX), error);
  if (!path) return false;
  enum { TELLING_BYTES = 256 };
  Text head;
  if (!file_read_head(finder->snapshot, path, TELLING_BYTES, finder->arena, &head, error))
    return false;
  *is_there = pickle_has_magic(head) && text_contains(head, "state_dict_metadata");
  return true;
}

static bool claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  bool is_ours = snapshot_kind(finder->snapshot, folder, "/__0_0.distcp") == PATH_FILE;
  if (!is_ours && !has_index(finder, folder, &is_ours, error)) return false;
  if (!is_ours) return true;
  const char *state = path_join(finder->arena, folder, TEXT(LIGHTNING_STATE), error);
  if (!state || !APPEND(finder->arena, claim->parts, state, error)) return false;
  return locate_folder(finder, folder, &claim->location, error);
}

// "__3.metadata".
static bool is_index_of_rank(Text name) {
  uint64_t rank;
  if (!text_take(&name, "__") || !text_take_number(&name, &rank)) return false;
  return text_is(name, DISTRIBUTED_INDEX);
}

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  Text name = path_base(path);
  if (text_is(name, DISTRIBUTED_INDEX)) {
    FolderClaim whole = {0};
    if (!claim_folder(finder, path_folder(path), &whole, error)) return false;
    *location = whole.location;
    return true;
  }
  if (!text_ends(name, ".distcp") && !is_index_of_rank(name)) return true;
  if (snapshot_kind(finder->snapshot, path, "") == PATH_ABSENT) return true;
  return locate_folder(finder, path_folder(path), location, error);
}

static bool explain_missing_index(Snapshot *snapshot, const File *index, Error *error) {
  Strings names;
  if (!snapshot_list(snapshot, path_folder(text_of(index->path)), &names, error)) return false;
  for (size_t i = 0; i < names.count; i++)
    if (is_index_of_rank(text_of(names.items[i])))
      return fail(error, FAULT_UNSUPPORTED,
                  "each rank has written an index of its own, such as %s, and those are not read; "
                  "save it without use_collectives=False",
                  names.items[i]);
  return fail(error, FAULT_MISSING_SHARD,
              "its index, " DISTRIBUTED_INDEX ", is missing: the save never finished, or a copy "
              "left that hidden file behind");
}

static bool open_distributed(Checkpoint *checkpoint, Extent *whole, Error *error) {
  if (whole->file->store && whole->file->stored.status.kind == PATH_ABSENT)
    return explain_missing_index(checkpoint->snapshot, whole->file, error);
  return distributed_read_index(checkpoint, whole, error);
}

const Format distributed_format = {
    .name = "pytorch-dcp",
    .framework = "pt",
    .claim = claim,
    .claim_folder = claim_folder,
    .open = open_distributed,
    .add_variables = distributed_find_ties,
    .add_metadata = distributed_add_metadata,
};
