// Patching a zip. Its members stay where they lie, and only new values and their CRCs change,
// unless one that is compressed has new values. The zip is then written anew, with none compressed.
#pragma once

#include "format/patch.h"
#include "format/spliced_zip.h"

// The base's archive that fills the file, or NULL.
const ZipArchive *patch_find_archive(const PatchJob *job, const PatchFile *file);
// The member that holds the piece, or NULL.
ZipMember *member_of_piece(const ZipArchive *archive, const Piece *piece);
bool patch_plan_zip(PatchJob *job, PatchFile *file, const ZipArchive *archive, Error *error);
// For a format that makes some members itself. `members` has a place for each of the archive's, and
// those that have no name yet are copied.
bool patch_plan_new_zip(PatchJob *job, PatchFile *file, const ZipArchive *archive,
                        SplicedMember *members, Error *error);
