#include "source/keeper.h"

#include <assert.h>

enum {
  MOST_BYTES = 128 * MIB,
  // File systems round their times, so a change soon after another may leave them as they were.
  SETTLING_SECONDS = 2,
};

static Parsed take_at(Keeper *keeper, size_t place) {
  assert(place < keeper->count);
  Parsed parsed = keeper->kept[place];
  keeper->count--;
  memmove(&keeper->kept[place], &keeper->kept[place + 1], (keeper->count - place) * sizeof parsed);
  return parsed;
}

static void drop_oldest(Keeper *keeper) { checkpoint_release(take_at(keeper, 0).checkpoint); }

void keeper_clear(Keeper *keeper) {
  while (keeper->count) drop_oldest(keeper);
}

static uint64_t bytes_kept(const Keeper *keeper) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < keeper->count; i++) bytes += keeper->kept[i].checkpoint->arena.size;
  return bytes;
}

static bool may_keep(const Parsed *parsed) {
  const Checkpoint *checkpoint = parsed->checkpoint;
  if (checkpoint->references > 1 || checkpoint->arena.size > MOST_BYTES) return false;
  return witness_is_settled(checkpoint->snapshot, parsed->parsed_at - SETTLING_SECONDS);
}

// `keeper->count` if there is none.
static size_t place_of(const Keeper *keeper, const char *name) {
  size_t place = 0;
  while (place < keeper->count && strcmp(keeper->kept[place].checkpoint->name, name) != 0) place++;
  return place;
}

void keeper_put(Keeper *keeper, Parsed parsed) {
  if (!may_keep(&parsed)) {
    checkpoint_release(parsed.checkpoint);
    return;
  }
  checkpoint_close_files(parsed.checkpoint);
  size_t older = place_of(keeper, parsed.checkpoint->name);
  if (older < keeper->count) checkpoint_release(take_at(keeper, older).checkpoint);
  if (keeper->count == MAX_KEPT_CHECKPOINTS) drop_oldest(keeper);
  keeper->kept[keeper->count++] = parsed;
  while (bytes_kept(keeper) > MOST_BYTES) drop_oldest(keeper);
}

static bool is_at(const Parsed *parsed, const Location *location) {
  const File *first = parsed->checkpoint->files.items[0];
  return parsed->claimant == location->format && strcmp(first->path, location->path) == 0;
}

// A flaw may come of a read that would not fail again.
static bool has_flaws(const Checkpoint *checkpoint) {
  for (size_t i = 0; i < checkpoint->tensors.count; i++)
    if (checkpoint->tensors.items[i]->flaw) return true;
  return checkpoint->flaws.count > 0;
}

static bool may_reuse(const Parsed *parsed, Snapshot *snapshot, const Location *location) {
  if (!is_at(parsed, location)) return false;
  if (!parsed->was_kept && has_flaws(parsed->checkpoint)) return false;
  return witness_move(parsed->checkpoint->snapshot, snapshot);
}

// A disk's decay, or a store to a mapped file, changes values and leaves the status as it was.
static void forget_values(Checkpoint *checkpoint) {
  for (size_t i = 0; i < checkpoint->files.count; i++) checkpoint->files.items[i]->fingerprint = 0;
  while (checkpoint->prepared.count) {
    Tensor *tensor = checkpoint->prepared.items[--checkpoint->prepared.count];
    tensor->is_prepared = false;
    tensor->hash = NULL;
    for (size_t j = 0; j < tensor->n_pieces; j++) {
      Piece *piece = &tensor->pieces[j];
      piece->state.was_read = false;
      if (piece->extent) piece->extent->verdict = VERDICT_UNKNOWN;
    }
  }
}

bool keeper_take(Keeper *keeper, Snapshot *snapshot, const Location *location, Parsed *parsed) {
  size_t place = place_of(keeper, location->name);
  if (place == keeper->count) return false;
  Parsed found = take_at(keeper, place);
  if (!may_reuse(&found, snapshot, location)) {
    checkpoint_release(found.checkpoint);
    return false;
  }
  forget_values(found.checkpoint);
  found.was_kept = true;
  *parsed = found;
  return true;
}
