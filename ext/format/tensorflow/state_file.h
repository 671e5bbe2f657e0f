// The `checkpoint` file, in which TensorFlow records a run's latest checkpoint.
#pragma once

#include "model/format.h"

#define STATE_FILE_NAME "checkpoint"

// `latest` is as recorded. Its `data` is NULL if the file is not a state file.
bool state_file_read(Snapshot *snapshot, const char *path, Arena *arena, Text *latest,
                     Error *error);
// The last part of a recorded path, which may have been written on Windows.
Text state_file_base(Text recorded);
