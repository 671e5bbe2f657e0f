// Writing a file that is no checkpoint, in place and through any link, as a shell's `>` does.
#pragma once

#include "io/permissions.h"

// Makes the folders on its way that are missing.
bool plain_file_write(const Permissions *permissions, const char *path, Text data, Error *error);
