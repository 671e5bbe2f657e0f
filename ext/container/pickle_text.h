// The lines of text in which a pickle of protocol 0 spells its strings and floats.
#pragma once

#include "base/arena.h"

// Each takes a line without its newline. What they make is in the arena, with a NUL after it.

// A quoted Python 2 string, as its bytes.
bool pickle_unquote(Text line, Arena *arena, Text *bytes, Error *error);
// Latin-1 with \u and \U escapes, as UTF-8.
bool pickle_unescape_unicode(Text line, Arena *arena, Text *utf8, Error *error);
bool pickle_parse_float(Text line, Arena *arena, double *value, Error *error);
