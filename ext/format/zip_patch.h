// Patching a zip where its members lie. Only their new values and their CRCs change.
#pragma once

#include "format/patch.h"

// The base's archive that fills the file, or NULL.
const ZipArchive *patch_find_archive(const PatchJob *job, const PatchFile *file);
// The member that holds the piece, or NULL.
ZipMember *member_of_piece(const ZipArchive *archive, const Piece *piece);
bool patch_plan_zip(PatchJob *job, PatchFile *file, const ZipArchive *archive, Error *error);
