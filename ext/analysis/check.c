#include "analysis/check.h"

#include "analysis/blob_name.h"
#include "analysis/emptiness.h"
#include "analysis/members.h"
#include "analysis/wholes.h"
#include "analysis/zero_tail.h"
#include "base/bounds.h"
#include "io/folder_lock.h"
#include "kernel/decode.h"
#include "model/format.h"
#include "model/variable.h"
#include "ops/schemes/whole.h"

// What has been learnt about one file.
typedef struct {
  File *file;
  uint64_t zeros_from; // UNKNOWN_SIZE until it is needed
  size_t n_summed, n_failed;
  bool is_missing; // and reported as such
  // Of the pieces that have no checksum: the one in which the zeros begin, and whether any follows.
  const Tensor *cut_tensor;
  const Piece *cut_piece;
  bool has_zeroed_piece;
} Shard;

typedef struct {
  Tensor *tensor;
  uint64_t nans, infs;
} NotFinite;

typedef struct {
  bool wants_finite;
  Arena *arena;
  Problems *problems;
  Arena scratch;
  Blobs blobs;
  size_t n_watched; // of the checkpoint's files, those that have been looked at for blobs
  Survey survey;
  NameIndex by_address;
  LIST(Shard *) shards;
  LIST(const Tensor *) unexamined;
  LIST(NotFinite) not_finite;
  bool has_lost_tensor; // one that could not be placed, as when zeros cover the record of its size
} Checker;

static bool report(const Checker *checker, Text tensor, Error *error) {
  return problems_add(checker->problems, checker->arena, tensor, error);
}

static Text address_of(File *const *file) { return (Text){(const char *)file, sizeof(File *)}; }

static Shard *shard_of(Checker *checker, File *file, Error *error) {
  const NameEntry *entry = name_index_find(&checker->by_address, address_of(&file));
  if (entry && entry->value < checker->shards.count) return checker->shards.items[entry->value];
  Arena *scratch = &checker->scratch;
  Shard *shard = NEW(scratch, Shard, 1, error);
  if (!shard) return NULL;
  *shard = (Shard){file, .zeros_from = UNKNOWN_SIZE};
  size_t place = checker->shards.count;
  bool ok = APPEND(scratch, checker->shards, shard, error) &&
            name_index_add(&checker->by_address, scratch, address_of(&shard->file), place, error);
  return ok ? shard : NULL;
}

// How many zeros at a file's end would explain the fault; UINT64_MAX if none would. A sound file
// may end in zeros too, so a few don't count, nor do those far from a bad header, nor those of a
// file that may well be of some other kind.
static uint64_t zeros_to_explain(Fault fault, const File *file, bool is_expected) {
  enum { FEWEST_ZEROS = 24 };
  uint64_t all = max_u64(FEWEST_ZEROS, file->size);
  switch (fault) {
  case FAULT_TRUNCATED:
  case FAULT_CHECKSUM: return FEWEST_ZEROS;
  case FAULT_MALFORMED: return max_u64(FEWEST_ZEROS, file->size / 2);
  case FAULT_NOT_CHECKPOINT: return is_expected ? FEWEST_ZEROS : all;
  case FAULT_UNSUPPORTED: return all;
  default: return UINT64_MAX;
  }
}

static bool report_structure(const Checker *checker, File *file, bool is_expected, Text tensor,
                             Error *error) {
  uint64_t fewest = file ? zeros_to_explain(error->fault, file, is_expected) : UINT64_MAX;
  if (file && fewest <= file->size) {
    uint64_t zeros_from;
    if (!find_zero_tail(file, &zeros_from, error)) return false;
    if (file->size - zeros_from >= fewest) blame_zero_tail(file, zeros_from, error);
  }
  return report(checker, tensor, error);
}

// The extent whose checksum failed, as it was read or as its piece was prepared.
static const Extent *find_damaged(const Tensor *tensor) {
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Piece *piece = &tensor->pieces[i];
    if (!piece->state.is_prepared || piece->extent->verdict == VERDICT_DAMAGED)
      return piece->extent;
  }
  return NULL;
}

static Shard *shard_with_tail(Checker *checker, File *file, Error *error) {
  Shard *shard = shard_of(checker, file, error);
  if (!shard || shard->zeros_from != UNKNOWN_SIZE) return shard;
  return find_zero_tail(file, &shard->zeros_from, error) ? shard : NULL;
}

static bool explain_checksum(Checker *checker, const Tensor *tensor, Error *error) {
  enum { FEWEST_ZEROS = 8 };
  const Extent *extent = find_damaged(tensor);
  if (!extent) return true;
  Shard *shard = shard_with_tail(checker, extent->file, error);
  if (!shard) return false;
  uint64_t size = extent_stored_size(extent);
  bool ends_in_zeros = shard->zeros_from + min_u64(size, FEWEST_ZEROS) <= extent->offset + size;
  if (ends_in_zeros)
    blame_zero_tail(shard->file, shard->zeros_from, error);
  else
    shard->n_failed++;
  return true;
}

// A shard that is absent, or only a placeholder, is one problem and not one for each tensor. That
// it is too short for this piece is the tensor's own problem.
static bool check_shard(Checker *checker, Shard *shard, const Extent *extent, Error *error) {
  if (shard->is_missing ||
      file_holds(extent->file, extent->offset, extent_stored_size(extent), error))
    return true;
  if (error->fault == FAULT_TRUNCATED) return true;
  shard->is_missing = true;
  return report(checker, (Text){0}, error);
}

static bool check_shards(Checker *checker, const Tensor *tensor, bool *are_present, Error *error) {
  *are_present = true;
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Piece *piece = &tensor->pieces[i];
    Shard *shard = shard_of(checker, piece->extent->file, error);
    if (!shard || !check_shard(checker, shard, piece->extent, error)) return false;
    if (piece->has_crc && piece->extent->size && !piece->extent->compression) shard->n_summed++;
    if (shard->is_missing) *are_present = false;
  }
  return true;
}

static bool read_everything(Checker *checker, size_t row, Error *error) {
  const Reading *reading = survey_reading(&checker->survey, row, error);
  if (!reading) return false;
  NotFinite found = {checker->survey.tensors.items[row], reading->nans, reading->infs};
  if (!checker->wants_finite || found.nans + found.infs == 0) return true;
  return APPEND(&checker->scratch, checker->not_finite, found, error);
}

static bool is_unsummed(const Piece *piece) {
  const Extent *extent = piece->extent;
  return !piece->has_crc && !extent->checksum && !extent->compression && piece->size > 0;
}

// Zeros that are found first are not fetched again as values. With checksums they matter only if
// one fails, so the look must be cheap beside reading the file.
static bool find_tails(Checker *checker, TensorList tensors, bool reads_whole_files, Error *error) {
  const File *latest = NULL;
  for (size_t row = 0; row < tensors.count; row++) {
    const Tensor *tensor = tensors.items[row];
    for (size_t i = 0; i < tensor->n_pieces; i++) {
      const Piece *piece = &tensor->pieces[i];
      File *file = piece->extent->file;
      if (file == latest || !file->store) continue;
      bool is_needed = is_unsummed(piece) && !piece->locate;
      bool is_cheap = reads_whole_files && file->size >= MIB && !is_url(text_of(file->path));
      if (!is_needed && !is_cheap) continue;
      if (!shard_with_tail(checker, file, error)) return false;
      latest = file;
    }
  }
  return true;
}

static bool place_against_tail(Checker *checker, const Tensor *tensor, const Piece *piece,
                               Error *error) {
  const Extent *extent = piece->extent;
  if (!is_unsummed(piece)) return true;
  Shard *shard = shard_with_tail(checker, extent->file, error);
  if (!shard) return false;
  uint64_t start = extent->offset + piece->offset;
  if (start >= shard->zeros_from) {
    shard->has_zeroed_piece = true;
  } else if (start + piece->size > shard->zeros_from) {
    shard->cut_tensor = tensor;
    shard->cut_piece = piece;
  }
  return true;
}

static bool is_unexamined(const Tensor *tensor) {
  if (tensor->is_share) return true;
  return tensor->elements > 0 && !tensor_is_decoded(tensor) &&
         dtype_may_hold_numbers(tensor->dtype);
}

// For a tensor that was read without a fault.
static bool note_doubts(Checker *checker, const Tensor *tensor, Error *error) {
  for (size_t i = 0; i < tensor->n_pieces; i++)
    if (!place_against_tail(checker, tensor, &tensor->pieces[i], error)) return false;
  return !is_unexamined(tensor) || APPEND(&checker->scratch, checker->unexamined, tensor, error);
}

static bool check_tensor(Checker *checker, TensorList tensors, size_t row, Error *error) {
  const Tensor *tensor = tensors.items[row];
  bool is_present;
  if (!check_shards(checker, tensor, &is_present, error)) return false;
  if (!is_present) return true;
  if (read_everything(checker, row, error)) return note_doubts(checker, tensor, error);
  if (error->fault == FAULT_MALFORMED && tensor->n_pieces == 0) checker->has_lost_tensor = true;
  if (error->fault == FAULT_CHECKSUM && !explain_checksum(checker, tensor, error)) return false;
  return report(checker, tensor->name, error);
}

static bool check_tensors(Checker *checker, TensorList tensors, Error *error) {
  for (size_t row = 0; row < tensors.count; row++)
    if (!check_tensor(checker, tensors, row, error)) return false;
  return true;
}

static bool check_attachments(Checker *checker, const Checkpoint *checkpoint, Error *error) {
  for (size_t i = 0; i < checkpoint->attachments.count; i++) {
    const Attachment *attachment = &checkpoint->attachments.items[i];
    Shard *shard = shard_of(checker, attachment->range->file, error);
    if (!shard || !check_shard(checker, shard, attachment->range, error)) return false;
    if (shard->is_missing || attachment->verify(attachment->context, error)) continue;
    if (!report(checker, (Text){0}, error)) return false;
  }
  return true;
}

// Where an index holds the checksums, a shard from another save fails nearly all of them.
static bool check_saves(const Checker *checker, const Checkpoint *checkpoint, Error *error) {
  if (!checkpoint->format->sums_are_in_index) return true;
  for (size_t i = 0; i < checker->shards.count; i++) {
    const Shard *shard = checker->shards.items[i];
    if (shard->n_failed < 2 || shard->n_failed * 2 < shard->n_summed) continue;
    error_set(error, FAULT_MIXED_SAVES,
              "%s: %zu of its %zu tensors fail their checksums, so it is probably from another "
              "save than the index",
              shard->file->path, shard->n_failed, shard->n_summed);
    return report(checker, (Text){0}, error);
  }
  return true;
}

// With no checksum to fail, only the place where the zeros begin shows that they are not values.
static bool check_unsummed_tails(const Checker *checker, Error *error) {
  for (size_t i = 0; i < checker->shards.count; i++) {
    const Shard *shard = checker->shards.items[i];
    bool reaches_later_tensor = shard->has_zeroed_piece || checker->has_lost_tensor;
    if (!shard->cut_tensor || !reaches_later_tensor) continue;
    if (zero_tail_is_plausible(shard->cut_tensor, shard->cut_piece, shard->zeros_from, error))
      continue;
    if (!report(checker, shard->cut_tensor->name, error)) return false;
  }
  return true;
}

static const char *why_unexamined(const Tensor *tensor) {
  if (tensor->is_share) return "are spread over ranks, and this file has only one rank's";
  return tensor->is_undecoded ? "are not stored as a dense array" : "can't be decoded";
}

static bool report_unexamined(const Checker *checker, Error *error) {
  for (size_t i = 0; i < checker->unexamined.count; i++) {
    const Tensor *tensor = checker->unexamined.items[i];
    error_set(error, FAULT_UNEXAMINED, "its %s values %s, so a NaN among them would go unseen",
              tensor->dtype->name, why_unexamined(tensor));
    blame_tensor(tensor, error);
    if (!report(checker, tensor->name, error)) return false;
  }
  return true;
}

// bitsandbytes may keep its codes in floats, whose bits are then no numbers.
static bool holds_packed_codes(Tensor *tensor, bool *is_packed, Error *error) {
  *is_packed = false;
  if (!tensor_is_part(tensor) || tensor != tensor->assembly->parts.items[0]) return true;
  const Tensor *whole = assembly_whole(tensor->assembly, error);
  if (!whole) return !error_is_fatal(error);
  *is_packed = !whole->flaw && whole->elements > tensor->elements;
  return true;
}

// A trainer's own single values, such as the best score so far, are often Inf on purpose.
static bool report_not_finite(const Checker *checker, Error *error) {
  for (size_t i = 0; i < checker->not_finite.count; i++) {
    NotFinite found = checker->not_finite.items[i];
    bool is_packed;
    if (!holds_packed_codes(found.tensor, &is_packed, error)) return false;
    if (is_packed) continue;
    if (found.nans == 0 && found.tensor->elements == 1) {
      Variable *variable;
      bool has_role = tensor_variable(found.tensor, &variable, error);
      if (!has_role && error_is_fatal(error)) return false;
      if (has_role && (!variable || variable->role == ROLE_OTHER)) continue;
    }
    error_set(error, FAULT_NOT_FINITE, "%" PRIu64 " NaN and %" PRIu64 " Inf", found.nans,
              found.infs);
    if (!report(checker, found.tensor->name, error)) return false;
  }
  return true;
}

static bool count_in_constant(Checker *checker, Tensor *constant, Error *error) {
  if (!tensor_is_decoded(constant) || dtype_is_integer(constant->dtype)) return true;
  Stats stats;
  if (!job_run(&(Job){&stats_reducer, {constant}, .result = &stats}, error))
    return report(checker, constant->name, error);
  NotFinite found = {constant, stats.nans, stats.infs};
  if (found.nans + found.infs == 0) return true;
  return APPEND(&checker->scratch, checker->not_finite, found, error);
}

static bool count_in_constants(Checker *checker, Checkpoint *checkpoint, Error *error) {
  TensorList constants;
  if (!checkpoint_constants(checkpoint, &constants, error))
    return report(checker, (Text){0}, error);
  for (size_t i = 0; i < constants.count; i++)
    if (!count_in_constant(checker, constants.items[i], error)) return false;
  return true;
}

// Spare bytes and a stale index harm no tensor, and must not hide what a later step would find.
static bool is_undamaged(const Problems *problems) {
  for (size_t i = 0; i < problems->count; i++) {
    Fault fault = problems->items[i].fault;
    if (fault != FAULT_TRAILING_BYTES && fault != FAULT_SHADOWED) return false;
  }
  return true;
}

static bool watch_blob(Checker *checker, Snapshot *snapshot, File *file, Error *error) {
  return blobs_watch(&checker->blobs, snapshot, file, error) || report(checker, (Text){0}, error);
}

static bool watch_new_files(Checker *checker, const Checkpoint *checkpoint, Error *error) {
  while (checker->n_watched < checkpoint->files.count) {
    File *file = checkpoint->files.items[checker->n_watched++];
    if (!watch_blob(checker, checkpoint->snapshot, file, error)) return false;
  }
  return true;
}

static bool read_values(Checker *checker, Checkpoint *checkpoint, const SurveyLog *log,
                        Error *error) {
  TensorList tensors = {checkpoint->tensors.items, checkpoint->tensors.count};
  if (!checkpoint_find_assemblies(checkpoint, error)) return false;
  if (!survey_init(&checker->survey, tensors, checker->wants_finite, error)) return false;
  bool is_known;
  if (!survey_recall(&checker->survey, log, checkpoint, &is_known, error)) return false;
  if (is_known) {
    checker->n_watched = checkpoint->files.count;
    return true;
  }
  if (!watch_new_files(checker, checkpoint, error)) return false;
  if (!find_tails(checker, tensors, true, error)) return false;

  Workers *workers = checkpoint->workers;
  unsigned threads = workers->threads;
  if (checker->blobs.list.count) workers->threads = (unsigned)min_u64(threads, MOST_SWEEP_READERS);
  bool ok = survey_run(&checker->survey, error);
  workers->threads = threads;
  return ok;
}

static bool check_blobs(Checker *checker, const Checkpoint *checkpoint, SurveyLog *log,
                        Error *error) {
  // Some formats come upon files as they read.
  if (!watch_new_files(checker, checkpoint, error)) return false;
  if (checker->blobs.list.count == 0) return true;
  if (!blobs_verify(&checker->blobs, checker->arena, checker->problems, error)) return false;
  if (!is_undamaged(checker->problems)) return true;
  return survey_record(&checker->survey, log, checkpoint, error);
}

static void checker_free(Checker *checker) {
  blobs_free(&checker->blobs);
  survey_free(&checker->survey);
  arena_free(&checker->scratch);
}

// One of our writers may be swapping the files at this moment, and is done once it lets us in.
static bool await_writers(Snapshot *snapshot, const char *path, Error *error) {
  int lock;
  if (!folder_lock_shared(snapshot->storage->workers, path_folder(text_of(path)), &lock, error))
    return false;
  folder_unlock(lock);
  return true;
}

// Files from either side of a save don't fit together, though neither save is damaged.
static bool blame_any_change(const Checker *checker, Checkpoint *checkpoint, Error *error) {
  const char *path = checkpoint->files.count ? checkpoint->files.items[0]->path : NULL;
  if (path && !await_writers(checkpoint->snapshot, path, error)) return false;
  bool is_current = checkpoint_is_current(checkpoint, error);
  for (size_t i = 0; is_current && i < checkpoint->borrowed.count; i++)
    is_current = checkpoint_is_current(checkpoint->borrowed.items[i], error);
  if (is_current) return true;
  checker->problems->count = 0;
  return report(checker, (Text){0}, error);
}

bool check_checkpoint(Checkpoint *checkpoint, bool wants_finite, SurveyLog *log, Arena *arena,
                      Problems *problems, Error *error) {
  Checker checker = {wants_finite, .arena = arena, .problems = problems};
  bool ok = true;
  for (size_t i = 0; ok && i < checkpoint->flaws.count; i++) {
    const Flaw *flaw = checkpoint->flaws.items[i];
    fail_with_flaw(error, flaw);
    ok = report_structure(&checker, flaw->shard, true, flaw->tensor, error);
  }
  TensorList tensors = {checkpoint->tensors.items, checkpoint->tensors.count};
  ok = ok && read_values(&checker, checkpoint, log, error);
  ok = ok && check_tensors(&checker, tensors, error) && check_saves(&checker, checkpoint, error);
  ok = ok && check_unsummed_tails(&checker, error);
  ok = ok && check_attachments(&checker, checkpoint, error);
  ok = ok && check_other_members(checkpoint, arena, problems, error);
  ok = ok && check_blobs(&checker, checkpoint, log, error);
  // Damage that has been reported would only be met again in the object graph.
  if (ok && is_undamaged(problems) && !checkpoint_load_variables(checkpoint, error))
    ok = report(&checker, (Text){0}, error);
  if (ok && is_undamaged(problems) && !checkpoint_check_graph(checkpoint, error))
    ok = report(&checker, (Text){0}, error);
  if (ok && is_undamaged(problems) && !checkpoint_has_weights(checkpoint, error))
    ok = report(&checker, (Text){0}, error);
  if (ok && is_undamaged(problems))
    ok = check_wholes(checkpoint, &checker.survey, arena, problems, error);
  if (ok && wants_finite && is_undamaged(problems))
    ok = count_in_constants(&checker, checkpoint, error);
  ok = ok && report_unexamined(&checker, error) && report_not_finite(&checker, error);
  if (ok && problems->count) ok = blame_any_change(&checker, checkpoint, error);
  checker_free(&checker);
  return ok;
}

bool check_ref(Ref *ref, bool wants_finite, Arena *arena, Problems *problems, Error *error) {
  Checker checker = {wants_finite, .arena = arena, .problems = problems};
  TensorList tensors = {&ref->tensor, 1};
  bool ok = survey_init(&checker.survey, tensors, wants_finite, error);
  ok = ok && find_tails(&checker, tensors, false, error) && check_tensors(&checker, tensors, error);
  Variable *variable;
  if (ok && is_undamaged(problems) && !tensor_variable(ref->tensor, &variable, error))
    ok = report(&checker, (Text){0}, error);
  ok = ok && report_unexamined(&checker, error) && report_not_finite(&checker, error);
  if (ok && problems->count) ok = blame_any_change(&checker, ref->holder, error);
  checker_free(&checker);
  return ok;
}

bool check_unopened(Snapshot *snapshot, const char *path, bool is_expected, Arena *arena,
                    Problems *problems, Error *error) {
  if (path && !await_writers(snapshot, path, error)) return false;
  if (path && !snapshot_is_current(snapshot, path)) fail_changed(error, path);
  File file;
  if (path) file_init(&file, snapshot, path);
  Checker checker = {.arena = arena, .problems = problems};
  bool ok = report_structure(&checker, path ? &file : NULL, is_expected, (Text){0}, error);
  if (ok && path) ok = watch_blob(&checker, snapshot, &file, error);
  ok = ok && blobs_verify(&checker.blobs, arena, problems, error);
  checker_free(&checker);
  if (path) file_close(&file);
  return ok;
}
