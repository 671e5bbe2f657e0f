// tensor_patch: a copy of a model, with some of its tensors replaced.
#pragma once

#include "write/publish.h"

bool export_patch(Export *export, Error *error);
