// Tensors' names as parts, split at "." and "/", and parts as words: "G_ema" has "g" and "ema".
#pragma once

#include "base/text.h"

// Takes the first part, and the separator after it, off the name.
Text name_take_part(Text *name);
Text name_last_part(Text name);
// Finds the first of its words that is in the list, in any case. `data` is NULL if there is none.
// Words are runs of letters, and a capital after a small letter starts a new one.
Text name_find_word(Text name, const char *const *words);
