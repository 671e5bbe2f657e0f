// The arguments of at(...) and whole(...), the nodes that stand for what is stored. Private to the
// ref*.c files.
#pragma once

#include "source/ref_text.h"

bool ref_add_stored(Buffer *out, const Tensor *tensor, Error *error);
// Sets `file` to the name of its checkpoint, which the parser's holder borrows.
Tensor *ref_take_stored(RefParser *parser, bool is_whole, Text *file);
