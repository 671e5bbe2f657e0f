// Comparing the constants of two graphs, where their listings leave those out.
#pragma once

#include "analysis/pairing.h"

// Adds a pair for each that differs, or that only one side has. It reads them all to know. It adds
// none unless both are checkpoints of one format.
bool pair_differing_constants(const Contents *a, const Contents *b, Arena *arena, Pairs *pairs,
                              Error *error);
