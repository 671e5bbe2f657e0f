// A check's one pass over the values: in the order of the files, once for tensors that share their
// bytes, and keeping what later steps would otherwise read again. On the connection's thread.
#pragma once

#include "analysis/stats.h"

typedef struct {
  bool is_done; // it was read and verified
  uint64_t nans, infs;
  Stats *stats; // only for the scales and the like of a weight that is stored in parts
} Reading;

// It starts as zeros, and borrows the tensors.
typedef struct {
  Arena arena;
  TensorList tensors;
  bool wants_finite;
  Reading *readings; // one for each tensor
  NameIndex parts;   // from the address of a tensor that has `stats` to its row
} Survey;

// Surveys of sound files, for other checkpoints that link to the same, as the snapshots in the
// Hub's cache do. Start from {.arena = ...}.
typedef struct {
  Arena *arena;
  NameIndex by_files;
  LIST(Reading *) surveys;
} SurveyLog;

// It reads nothing.
bool survey_init(Survey *survey, TensorList tensors, bool wants_finite, Error *error);
void survey_free(Survey *survey);
// Reads all the tensors that it can. It fails only if the statement must stop.
bool survey_run(Survey *survey, Error *error);
// Reads the tensor now if that has not been done, and so fails with what is wrong with it.
const Reading *survey_reading(Survey *survey, size_t row, Error *error);
// NULL unless they were kept.
const Stats *survey_stats_of_part(const Survey *survey, const Tensor *part);

// For a survey of all the checkpoint's tensors.
bool survey_record(const Survey *survey, SurveyLog *log, const Checkpoint *checkpoint,
                   Error *error);
// Takes the readings from the log, if it has those of the same files.
bool survey_recall(Survey *survey, const SurveyLog *log, const Checkpoint *checkpoint,
                   bool *is_known, Error *error);
