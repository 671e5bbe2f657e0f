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
  for (size_t i = 0; i < archive->n_members; i++)
    if (!edits_arrange(&planned[i].edits, error)) return false;
  return true;
}

static int compare_members(const void *first, const void *second) {
  const PlannedMember *a = first, *b = second;
  uint64_t start_a = a->member->extent.offset, start_b = b->member->extent.offset;
  return (start_a > start_b) - (start_a < start_b);
}

static bool add_member(Splice *splice, PlannedMember *planned, Error *error) {
  Extent *extent = &planned->member->extent;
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

static bool plan_in_place(PatchJob *job, PatchFile *file, const ZipArchive *archive,
                          PlannedMember *planned, Error *error) {
  Extent whole = whole_file(file->source);
  const ZipSumPlaces *places = zip_find_sums(archive, &whole, &job->holder->arena, error);
  if (!places) return false;
  for (size_t i = 0; i < archive->n_members; i++) planned[i].sum_places = places[i];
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

static bool write_new_zip(const PatchJob *job, const PatchFile *file, Output *output,
                          Error *error) {
  size_t count = patch_find_archive(job, file)->n_members;
  return spliced_zip_write(output, file->state, count, &job->holder->arena, error);
}

static bool splice_member(PatchJob *job, ZipMember *old, const Edits *edits, SplicedMember *member,
                          Error *error) {
  *member = (SplicedMember){old->name.data, .splice.holder = job->holder};
  return zip_locate(old, error) &&
         splice_add_edited(&member->splice, &old->extent, 0, edits, NULL, error);
}

bool patch_plan_new_zip(PatchJob *job, PatchFile *file, const ZipArchive *archive,
                        SplicedMember *members, Error *error) {
  for (size_t i = 0; i < archive->n_members; i++)
    if (!members[i].name &&
        !splice_member(job, &archive->members[i], &(Edits){0}, &members[i], error))
      return false;
  file->state = members;
  file->write = write_new_zip;
  return true;
}

static bool plan_inflated(PatchJob *job, PatchFile *file, const ZipArchive *archive,
                          const PlannedMember *planned, Error *error) {
  SplicedMember *members = NEW(&job->holder->arena, SplicedMember, archive->n_members, error);
  if (!members) return false;
  for (size_t i = 0; i < archive->n_members; i++)
    if (!splice_member(job, planned[i].member, &planned[i].edits, &members[i], error)) return false;
  return patch_plan_new_zip(job, file, archive, members, error);
}

bool patch_plan_zip(PatchJob *job, PatchFile *file, const ZipArchive *archive, Error *error) {
  PlannedMember *planned = NEW(&job->holder->arena, PlannedMember, archive->n_members, error);
  if (!planned) return false;
  for (size_t i = 0; i < archive->n_members; i++) {
    planned[i].member = &archive->members[i];
    if (!zip_locate(planned[i].member, error)) return false;
  }
  if (!gather_edits(job, file, archive, planned, error)) return false;
  for (size_t i = 0; i < archive->n_members; i++)
    if (planned[i].edits.count && planned[i].member->extent.compression)
      return plan_inflated(job, file, archive, planned, error);
  return plan_in_place(job, file, archive, planned, error);
}
