#include "format/zip_patch.h"

#include <stdlib.h>

typedef struct {
  ZipMember *member;
  Edits edits;
  ZipSumPlaces sum_places;
} PlannedMember;

const ZipArchive *patch_find_archive(const PatchJob *job, const PatchFile *file) {
  for (size_t i = 0; i < job->base->archives.count; i++) {
    const ZipArchive *archive = &job->base->archives.items[i];
    if (archive->file == file->source) return archive;
  }
  return NULL;
}

ZipMember *member_of_piece(const ZipArchive *archive, const Piece *piece) {
  size_t place = ((uintptr_t)piece->extent - (uintptr_t)archive->members) / sizeof(ZipMember);
  bool is_member = place < archive->n_members && piece->extent == &archive->members[place].extent;
  return is_member ? &archive->members[place] : NULL;
}

static bool gather_edits(PatchJob *job, const PatchFile *file, const ZipArchive *archive,
                         PlannedMember *planned, Error *error) {
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (!placement_has_effect(placement)) continue;
    Edit edit;
    if (!patch_edit(job, placement, &edit, error)) return false;
    const ZipMember *member = member_of_piece(archive, placement->piece);
    if (!member) return refuse_replacing(placement->old, "it has no place of its own", error);
    Edits *edits = &planned[member - archive->members].edits;
    if (!APPEND(&job->holder->arena, *edits, edit, error)) return false;
  }
  return true;
}

static int compare_members(const void *first, const void *second) {
  const PlannedMember *a = first, *b = second;
  uint64_t start_a = a->member->extent.offset, start_b = b->member->extent.offset;
  return (start_a > start_b) - (start_a < start_b);
}

static bool add_member(Splice *splice, PlannedMember *planned, Error *error) {
  Extent *extent = &planned->member->extent;
  if (!edits_arrange(&planned->edits, error)) return false;
  // torch can be told to leave out all the checksums.
  if (planned->edits.count == 0 || !extent->checksum)
    return splice_add_edited(splice, extent, 0, &planned->edits, NULL, error);
  RunningSum *sum = NEW(&splice->holder->arena, RunningSum, 1, error);
  if (!sum) return false;
  sum->kind = CHECKSUM_CRC32;
  return splice_add_edited(splice, extent, 0, &planned->edits, sum, error) &&
         splice_place_sum(splice, sum, planned->sum_places.by_member, error) &&
         splice_place_sum(splice, sum, planned->sum_places.in_directory, error);
}

bool patch_plan_zip(PatchJob *job, PatchFile *file, const ZipArchive *archive, Error *error) {
  Arena *arena = &job->holder->arena;
  for (size_t i = 0; i < archive->n_members; i++)
    if (!zip_locate(&archive->members[i], error)) return false;
  Extent whole = whole_file(file->source);
  const ZipSumPlaces *places = zip_find_sums(archive, &whole, arena, error);
  PlannedMember *planned = places ? NEW(arena, PlannedMember, archive->n_members, error) : NULL;
  if (!planned) return false;
  for (size_t i = 0; i < archive->n_members; i++)
    planned[i] = (PlannedMember){&archive->members[i], .sum_places = places[i]};
  if (!gather_edits(job, file, archive, planned, error)) return false;
  qsort(planned, archive->n_members, sizeof *planned, compare_members);

  uint64_t copied = 0;
  for (size_t i = 0; i < archive->n_members; i++) {
    Extent *extent = &planned[i].member->extent;
    // A compressed member goes as it is stored, with the headers around it.
    if (extent->compression && !extent_verify(extent, error)) return false;
    if (extent->compression || extent->size == 0) continue;
    if (!splice_add_stored(&file->splice, file->source, copied, extent->offset, error))
      return false;
    if (!add_member(&file->splice, &planned[i], error)) return false;
    copied = extent->offset + extent->size;
  }
  return splice_add_stored(&file->splice, file->source, copied, file->source->size, error);
}
