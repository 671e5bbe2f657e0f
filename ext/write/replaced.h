// What a write may replace: the one checkpoint that its path means, and nothing else.
#pragma once

#include "model/format.h"

// Gives that checkpoint's files, the one by which readers find it first; none if there is none.
// Fails if the write would harm any other file, a source, or one of `databases` (resolved paths).
bool find_replaced(Finder *finder, const WriteJob *job, const Strings *databases, Strings *replaced,
                   Error *error);
