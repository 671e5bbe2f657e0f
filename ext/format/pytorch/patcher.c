// New values go into the old storages, so the pickle stays as it is, and every view of a storage
// follows, as it would after `copy_`.
#include "format/zip_patch.h"

static const char *problem_with(const ZipArchive *archive, const Placement *placement) {
  if (!archive) return "its file is not a zip, as torch has written since 1.6: save it again";
  // Python may give equal arrays the same bytes.
  const ZipMember *member = member_of_piece(archive, placement->piece);
  return member && !text_ends(member->name, ".pkl") ? NULL : "its values are inside the pickle";
}

static bool plan(PatchJob *job, PatchFile *file, Error *error) {
  const ZipArchive *archive = patch_find_archive(job, file);
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    const char *problem = placement->replacement ? problem_with(archive, placement) : NULL;
    if (problem) return refuse_replacing(placement->old, problem, error);
  }
  if (archive) return patch_plan_zip(job, file, archive, error);
  return patch_plan_in_place(job, file, error);
}

const Patcher pytorch_patcher = {.plan = plan};
