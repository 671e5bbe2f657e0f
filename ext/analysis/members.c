#include "analysis/members.h"

static Text address_of(Extent *const *extent) {
  return (Text){(const char *)extent, sizeof(Extent *)};
}

typedef struct {
  Arena arena;
  NameIndex extents; // those whose damage is reported with a tensor
} Coverage;

static bool cover_pieces(void *context, Tensor *tensor, Error *error) {
  Coverage *coverage = context;
  for (size_t i = 0; !tensor->flaw && i < tensor->n_pieces; i++) {
    const Piece *piece = &tensor->pieces[i];
    if (piece->size == 0) continue;
    if (!name_index_add(&coverage->extents, &coverage->arena, address_of(&piece->extent), 0, error))
      return false;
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
  Coverage coverage = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < checkpoint->tensors.count; i++)
    ok = tensor_each_stored(tensor_real(checkpoint->tensors.items[i]), cover_pieces, &coverage,
                            error);
  for (size_t i = 0; ok && i < checkpoint->archives.count; i++)
    ok = check_archive(&checkpoint->archives.items[i], &coverage.extents, arena, problems, error);
  arena_free(&coverage.arena);
  return ok;
}
