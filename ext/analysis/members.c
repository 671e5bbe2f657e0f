#include "analysis/members.h"

static Text address_of(Extent *const *extent) {
  return (Text){(const char *)extent, sizeof(Extent *)};
}

// Damage in these extents is reported with a tensor.
static bool index_extents(const Checkpoint *checkpoint, NameIndex *extents, Arena *arena,
                          Error *error) {
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    const Tensor *tensor = checkpoint->tensors.items[i];
    for (size_t p = 0; !tensor->flaw && p < tensor->n_pieces; p++) {
      const Piece *piece = &tensor->pieces[p];
      if (piece->size && !name_index_add(extents, arena, address_of(&piece->extent), i, error))
        return false;
    }
  }
  return true;
}

static bool verify(ZipMember *member, Error *error) {
  if (!zip_locate(member, error)) return false;
  if (extent_verify(&member->extent, error)) return true;
  return !error_is_fatal(error) && fail_within(error, "member '%s'", shown(member->name).text);
}

static bool check_archive(const ZipArchive *archive, const NameIndex *covered, Arena *arena,
                          Problems *problems, Error *error) {
  for (size_t i = 0; i < archive->n_members; i++) {
    ZipMember *member = &archive->members[i];
    Extent *extent = &member->extent;
    if (member->is_reported || name_index_find(covered, address_of(&extent))) continue;
    if (!verify(member, error) && !problems_add(problems, arena, (Text){0}, error)) return false;
  }
  return true;
}

bool check_other_members(Checkpoint *checkpoint, Arena *arena, Problems *problems, Error *error) {
  if (checkpoint->archives.count == 0) return true;
  Arena scratch = {0};
  NameIndex covered = {0};
  bool ok = index_extents(checkpoint, &covered, &scratch, error);
  for (size_t i = 0; ok && i < checkpoint->archives.count; i++)
    ok = check_archive(&checkpoint->archives.items[i], &covered, arena, problems, error);
  arena_free(&scratch);
  return ok;
}
