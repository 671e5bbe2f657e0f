// JSON as Python writes it: with NaN and the infinities bare, which JSON itself doesn't allow.
#pragma once

#include "base/json.h"

// As json_parse. Each bare word becomes a string: `mark`, which is spelt as in JSON, then the word.
Json *python_json_parse(Text text, const char *mark, Arena *arena, Error *error);
// Copies JSON, with the strings that start with `mark` made bare again.
void python_json_unquote(Text text, const char *mark, Buffer *out);
