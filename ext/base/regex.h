// The common part of Python's regular expressions, for names in printable ASCII: characters, `.`,
// classes, \d, \w and \s, groups, `|`, `^`, `$` and repeats. All else is refused.
#pragma once

#include "base/error.h"

// Whether the pattern matches all of `name`, or all that follows one of its dots. Each step is
// taken from `*steps_left`, and it is an error to run out.
bool regex_matches_tail(Text pattern, Text name, uint64_t *steps_left, bool *matches, Error *error);
