// The arguments of at(...), the node that stands for a stored tensor. Private to the ref*.c files.
#pragma once

#include "source/ref_text.h"

bool ref_add_stored(Buffer *out, const Tensor *tensor, Error *error);
// Sets `file` to the name of its checkpoint, which the parser's holder borrows.
Tensor *ref_take_stored(RefParser *parser, Text *file);
