// Reading everything, and saying what is wrong. These fail only if the statement must stop.
#pragma once

#include "analysis/problems.h"
#include "analysis/survey.h"
#include "model/contents.h"

// With `wants_finite`, a NaN or an Inf is a problem too. The checks that share a log must agree in
// it.
bool check_checkpoint(Checkpoint *checkpoint, bool wants_finite, SurveyLog *log, Arena *arena,
                      Problems *problems, Error *error);
bool check_ref(Ref *ref, bool wants_finite, Arena *arena, Problems *problems, Error *error);
// For a checkpoint that would not open, for the reason in `error`. `path` is NULL for a BLOB.
// `is_expected` says that its name is a checkpoint's.
bool check_unopened(Snapshot *snapshot, const char *path, bool is_expected, Arena *arena,
                    Problems *problems, Error *error);
