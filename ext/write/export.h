// Writing a checkpoint from refs, all or nothing.
#pragma once

#include "source/catalog.h"

// `tensors` and `options` are JSON, as for tensor_write; `options` may be absent. The new
// checkpoint's name is in `arena`.
const char *export_checkpoint(Host *host, Text path, Text tensors, Text options, Arena *arena,
                              Error *error);
