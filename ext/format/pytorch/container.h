// The zips that torch.save writes, for formats that hold such zips.
#pragma once

#include "model/checkpoint.h"

// Adds the tensors of the zip that fills `range`, and the zip to the checkpoint's archives.
bool torch_open_zip(Checkpoint *checkpoint, Extent *range, Error *error);
