// Listing, pairing, comparing and checking weights that are stored as several tensors. On the
// connection's thread.
#pragma once

#include "analysis/pairing.h"
#include "analysis/problems.h"
#include "analysis/sameness.h"
#include "analysis/survey.h"

// Puts the variable of each such weight in the place of those of its parts.
bool join_variables(const Contents *contents, Arena *arena, Variables *variables, Error *error);
// The same for pairs. A whole goes with the other side's weight of its name. A ref stays as it is.
bool join_pairs(const Contents *a, const Contents *b, Arena *arena, Pairs *pairs, Error *error);

// For two wholes: whether they are stored in the same parts. Where they can't be decoded, that and
// their settings are all that there is to go by.
bool compare_wholes(Tensor *a, Tensor *b, Sameness *sameness, Error *error);

// Adds what is wrong with the checkpoint's wholes, whose parts have been read without a fault.
bool check_wholes(Checkpoint *checkpoint, const Survey *survey, Arena *arena, Problems *problems,
                  Error *error);
