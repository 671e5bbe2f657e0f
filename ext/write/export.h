// tensor_write: a checkpoint from refs.
#pragma once

#include "write/publish.h"

bool export_checkpoint(Export *export, Error *error);
