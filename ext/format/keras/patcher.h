// HDF5 keeps a plain dataset's values apart from all that describes them, with no checksum. So new
// values go where the old ones were.
#pragma once

#include "model/format.h"

extern const Patcher keras_patcher;
