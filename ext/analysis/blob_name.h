// The Hub's cache keeps a large file as blobs/SHA-256, so its name is a checksum of all its bytes.
#pragma once

#include "io/file.h"

// Fails if the file is such a blob, or a link to one, and has other bytes than its name says.
bool check_blob_name(Snapshot *snapshot, File *file, Error *error);
