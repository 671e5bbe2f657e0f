// The statistics of a tensor's values at each position along one axis.
#pragma once

#include "analysis/stats.h"

// Sets one of `stats` for each of the positions, from values that have been verified. The tensor
// is decoded, and is not in blocks. On the connection's thread.
bool measure_along_axis(Tensor *tensor, int axis, ElementRange positions, Stats *stats,
                        Error *error);
