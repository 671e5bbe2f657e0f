// A second copy of a tensor, in a scratch file, for when it keeps being read across its grain.
//
// A column of a matrix costs as much to read as all of it, so reading every column would take the
// square of the time. A stage counts such waste. Once there has been enough, it copies the tensor
// in tiles that are turned to suit the reader. The values are the same either way, and if there is
// no room for the copy, reading goes on without it.
#pragma once

#include "read/slabs.h"

// A box this large, whose rows lie in many streams, is taken for the start of a whole reading.
enum { STAGE_STARTING_BYTES = 2 * MIB };

// Gives the tensor a stage, if it is large enough to need one. It lasts as long as the tensor's
// owner. On the connection's thread.
bool stage_prepare(Tensor *tensor, Error *error);
// Reads with `read`, or from the copy. Any thread may call it.
bool stage_read_box(const Tensor *tensor, const Box *box, const Target *target, BoxReader *read,
                    Error *error);
// Drops any copies of the tensor, and of the inputs that it uses all of. No thread may be reading
// them.
void stage_release(const Tensor *tensor);
