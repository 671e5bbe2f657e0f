#include "analysis/survey.h"

#include <stdlib.h>

#include "ops/schemes/assembly.h"
#include "read/hash.h"
#include "read/read.h"
#include "read/stored_order.h"

enum { JOBS_AT_ONCE = 4096 };

static Text address_of(const Tensor *const *tensor) {
  return (Text){(const char *)tensor, sizeof(Tensor *)};
}

static bool is_coefficient(const Tensor *tensor) {
  if (!tensor_is_part(tensor) || !tensor_is_decoded(tensor)) return false;
  return tensor != tensor->assembly->parts.items[0];
}

bool survey_init(Survey *survey, TensorList tensors, bool wants_finite, Error *error) {
  *survey = (Survey){.tensors = tensors, .wants_finite = wants_finite};
  Arena *arena = &survey->arena;
  survey->readings = NEW(arena, Reading, tensors.count, error);
  if (!survey->readings) return false;
  for (size_t row = 0; row < tensors.count; row++) {
    if (!is_coefficient(tensors.items[row])) continue;
    survey->readings[row].stats = NEW(arena, Stats, 1, error);
    if (!survey->readings[row].stats) return false;
    Text address = address_of((const Tensor *const *)&tensors.items[row]);
    if (!name_index_add(&survey->parts, arena, address, row, error)) return false;
  }
  return true;
}

void survey_free(Survey *survey) { arena_free(&survey->arena); }

const Stats *survey_stats_of_part(const Survey *survey, const Tensor *part) {
  const NameEntry *entry = name_index_find(&survey->parts, address_of(&part));
  if (!entry || !survey->readings[entry->value].is_done) return NULL;
  return survey->readings[entry->value].stats;
}

// A job with no context is only read. One reducer for both kinds keeps them in the files' order.
static bool add(void *result, const Chunk *chunk, Error *error) {
  return !chunk->job->context || stats_reducer.add(result, chunk, error);
}

static void merge(void *result, const void *later) { stats_merge(result, later); }

static Job job_for(Survey *survey, size_t row, Stats *result) {
  static const Reducer reducer = {sizeof(Stats), add, merge, .ignores_order = true};
  Tensor *tensor = survey->tensors.items[row];
  bool is_wanted = survey->wants_finite || survey->readings[row].stats;
  bool is_measured = is_wanted && tensor_is_decoded(tensor);
  return (Job){&reducer, {tensor_real(tensor)}, result, .context = is_measured ? survey : NULL};
}

static void keep(Reading *reading, const Stats *stats) {
  reading->is_done = true;
  reading->nans = stats->nans;
  reading->infs = stats->infs;
  if (reading->stats) *reading->stats = *stats;
}

typedef struct {
  StoredPlace start;
  size_t row;
  bool repeats; // the one before it
} Place;

static int compare_places(const void *first, const void *second) {
  const Place *a = first, *b = second;
  int order = stored_places_compare(a->start, b->start);
  if (order) return order;
  return (a->row > b->row) - (a->row < b->row);
}

static bool is_plain_run(const Tensor *tensor) {
  if (tensor->n_pieces != 1 || tensor->flaw || tensor->quantization) return false;
  const Encoding *encoding = &tensor->pieces->encoding;
  return encoding->kind == ENCODING_RAW && !encoding->strides && !is_coefficient(tensor);
}

// As tied weights do. Preparing them is left to survey_reading, so each still has its own faults.
static bool share_values(const Tensor *a, const Tensor *b) {
  if (!is_plain_run(a) || !is_plain_run(b)) return false;
  if (a->dtype != b->dtype || a->elements != b->elements) return false;
  const Piece *first = a->pieces, *second = b->pieces;
  if (first->extent != second->extent || first->extent->size == 0) return false;
  if (first->encoding.is_big_endian != second->encoding.is_big_endian) return false;
  return first->offset == second->offset && first->size == second->size && first->size > 0;
}

// Of the tensors that have values.
static size_t list_places(TensorList tensors, Place *places) {
  size_t count = 0;
  for (size_t row = 0; row < tensors.count; row++)
    if (tensor_has_values(tensors.items[row]))
      places[count++] = (Place){stored_place_of(tensors.items[row]), .row = row};
  qsort(places, count, sizeof *places, compare_places);
  for (size_t i = 1; i < count; i++)
    places[i].repeats =
        share_values(tensors.items[places[i - 1].row], tensors.items[places[i].row]);
  return count;
}

static bool run_in_order(Survey *survey, Arena *scratch, Error *error) {
  size_t most = min_u64(survey->tensors.count, JOBS_AT_ONCE);
  Place *places = NEW(scratch, Place, survey->tensors.count, error);
  Job *jobs = places ? NEW(scratch, Job, most, error) : NULL;
  Stats *results = jobs ? NEW(scratch, Stats, most, error) : NULL;
  if (!results) return false;
  size_t n_places = list_places(survey->tensors, places);
  for (size_t first = 0; first < n_places; first += most) {
    const Place *group = &places[first];
    size_t count = min_u64(most, n_places - first);
    for (size_t i = 0; i < count; i++) {
      jobs[i] = job_for(survey, group[i].row, &results[i]);
      if (group[i].repeats) jobs[i].tensors[0] = NULL;
    }
    if (!jobs_try(jobs, count, error)) return false;
    for (size_t i = 0; i < count; i++) {
      Reading *reading = &survey->readings[group[i].row];
      if (jobs[i].is_done) keep(reading, &results[i]);
      if (group[i].repeats) *reading = survey->readings[places[first + i - 1].row];
    }
  }
  return true;
}

bool survey_run(Survey *survey, Error *error) {
  Arena scratch = {0};
  bool ok = run_in_order(survey, &scratch, error);
  arena_free(&scratch);
  return ok;
}

// A checksum that has failed is remembered, and says why with no more reading.
static bool recall_damage(Tensor *tensor, Error *error) {
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    Extent *extent = tensor->pieces[i].extent;
    if (extent->verdict != VERDICT_DAMAGED) continue;
    if (file_unchanged(extent->file, error) && extent_verify(extent, error)) continue;
    return blame_tensor(tensor, error);
  }
  return true;
}

const Reading *survey_reading(Survey *survey, size_t row, Error *error) {
  Tensor *tensor = survey->tensors.items[row];
  Reading *reading = &survey->readings[row];
  if (!tensor_has_values(tensor)) {
    const char *hash;
    return tensor_hash(tensor, &hash, error) ? reading : NULL;
  }
  if (!tensor_prepare(tensor_real(tensor), error)) return NULL;
  if (reading->is_done) return reading;
  Stats stats;
  Job job = job_for(survey, row, &stats);
  if (!recall_damage(tensor, error) || !job_run(&job, error)) return NULL;
  keep(reading, &stats);
  return reading;
}

// The same files, in the same order, list the same tensors. Those of a URL have no identity.
static bool describe_files(const Checkpoint *checkpoint, Arena *arena, Text *key, Error *error) {
  size_t count = checkpoint->files.count;
  uint64_t(*marks)[5] = arena_array(arena, count, sizeof *marks, error);
  if (!marks) return false;
  *key = (Text){(const char *)marks, count * sizeof *marks};
  for (size_t i = 0; i < count; i++) {
    const FileStatus *status = &checkpoint->files.items[i]->stored.status;
    uint64_t own[] = {status->identity.device, status->identity.inode, status->size,
                      (uintptr_t)checkpoint->format, checkpoint->tensors.count};
    memcpy(marks[i], own, sizeof *marks);
    if (status->identity.inode == 0) *key = (Text){0};
  }
  return true;
}

bool survey_record(const Survey *survey, SurveyLog *log, const Checkpoint *checkpoint,
                   Error *error) {
  Arena *arena = log->arena;
  Text key;
  if (!describe_files(checkpoint, arena, &key, error)) return false;
  if (key.size == 0) return true;
  size_t count = survey->tensors.count;
  Reading *copies = arena_copy(arena, survey->readings, count * sizeof *copies, error);
  if (!copies) return false;
  for (size_t row = 0; row < count; row++) {
    if (!copies[row].stats) continue;
    copies[row].stats = arena_copy(arena, copies[row].stats, sizeof(Stats), error);
    if (!copies[row].stats) return false;
  }
  if (!APPEND(arena, log->surveys, copies, error)) return false;
  return name_index_add(&log->by_files, arena, key, log->surveys.count - 1, error);
}

bool survey_recall(Survey *survey, const SurveyLog *log, const Checkpoint *checkpoint,
                   bool *is_known, Error *error) {
  *is_known = false;
  if (log->surveys.count == 0) return true;
  Text key;
  if (!describe_files(checkpoint, &survey->arena, &key, error)) return false;
  const NameEntry *entry = key.size ? name_index_find(&log->by_files, key) : NULL;
  if (!entry) return true;
  memcpy(survey->readings, log->surveys.items[entry->value],
         survey->tensors.count * sizeof(Reading));
  *is_known = true;
  return true;
}
