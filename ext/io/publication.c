#include "io/publication.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

const char *spare_name(Arena *arena, const char *path, const char *suffix, Error *error) {
  enum { LONGEST_BASE = 128 };
  static atomic_uint serial;
  Text folder = path_folder(text_of(path));
  Text base = path_base(text_of(path));
  // Some file systems refuse a name that is cut inside a UTF-8 character.
  size_t kept = min_u64(base.size, LONGEST_BASE);
  while (kept && (base.data[kept] & 0xc0) == 0x80) kept--;
  return arena_printf(arena, error, "%.*s/.%.*s.%lx-%x-%x%s", (int)folder.size, folder.data,
                      (int)kept, base.data, (long)time(NULL), (unsigned)getpid(), serial++, suffix);
}

bool publication_replace(Publication *publication, Strings replaced, Error *error) {
  publication->replaced = replaced;
  if (replaced.count == 0) return true;
  if (!access_in_common(&replaced, publication->arena, &publication->access, error)) return false;
  for (size_t i = 0; i < publication->outputs.count; i++) {
    const Output *output = publication->outputs.items[i];
    if (!access_apply_at(&publication->access, output->temporary, output->target, error))
      return false;
  }
  return true;
}

Output *publication_create(Publication *publication, const char *target, Error *error) {
  Arena *arena = publication->arena;
  Output *output = NEW(arena, Output, 1, error);
  if (!output) return NULL;
  *output = (Output){.workers = publication->workers, .target = target, .descriptor = -1};
  const char *temporary = spare_name(arena, target, ".tmp", error);
  if (!temporary || !APPEND(arena, publication->outputs, output, error)) return NULL;

  // Whoever opened it before its access was narrowed could go on reading.
  bool replaces = publication->replaced.count;
  if (!output_create(output, temporary, replaces ? 0600 : 0666 & ~publication->withheld, error))
    return NULL;
  if (replaces && !access_apply(&publication->access, output->descriptor, target, error))
    return NULL;
  return output;
}

bool publication_sync(Publication *publication, Error *error) {
  for (size_t i = 0; i < publication->outputs.count; i++)
    if (!output_close(publication->outputs.items[i], error)) return false;
  return true;
}

// Many network and FUSE file systems can't sync a folder, and each has its own way to say so. Only
// these mean that it was tried and failed.
bool sync_folder(int folder) {
  return fsync(folder) == 0 || (errno != EIO && errno != ENOSPC && errno != EDQUOT);
}

typedef struct {
  const char *from, *to;
} Move;

// The old files step aside under hidden names, and then the new ones come in. In between a reader
// finds no checkpoint, never a mixed one.
static Move *plan_moves(Publication *publication, Error *error) {
  size_t n_old = publication->replaced.count, n_new = publication->outputs.count;
  Move *moves = NEW(publication->arena, Move, n_old + n_new, error);
  if (!moves) return NULL;
  for (size_t i = 0; i < n_old; i++) {
    moves[i].from = publication->replaced.items[i];
    moves[i].to = spare_name(publication->arena, moves[i].from, ".old", error);
    if (!moves[i].to) return NULL;
  }
  for (size_t i = 0; i < n_new; i++) {
    const Output *output = publication->outputs.items[i];
    moves[n_old + i] = (Move){output->temporary, output->target};
  }
  return moves;
}

static bool note_changes(Publication *publication, const Move *moves, size_t n_moves,
                         FileChanges *changes, Error *error) {
  const char *folder = path_with(publication->arena, path_folder(text_of(moves->to)), "", error);
  if (!folder) return false;
  FileChange change = {.folder = local_status(folder).identity};
  for (size_t i = 0; i < n_moves; i++) {
    change.is_new = i >= publication->replaced.count;
    change.name = path_base(text_of(change.is_new ? moves[i].to : moves[i].from)).data;
    change.identity = local_status(moves[i].from).identity;
    if (!APPEND(publication->arena, *changes, change, error)) return false;
  }
  return true;
}

// A lone file replaces its predecessor in one step, with a second link to fall back on.
static bool link_aside(const Publication *publication, const Move *moves) {
  bool is_lone = publication->replaced.count == 1 && publication->outputs.count == 1;
  return is_lone && !strcmp(moves[0].from, moves[1].to) &&
         linkat(AT_FDCWD, moves[0].from, AT_FDCWD, moves[0].to, 0) == 0;
}

bool publication_commit(Publication *publication, int folder, FileChanges *changes, Error *error) {
  assert(publication->outputs.count > 0);
  size_t n_moves = publication->replaced.count + publication->outputs.count;
  const Move *moves = plan_moves(publication, error);
  if (!moves || !note_changes(publication, moves, n_moves, changes, error)) return false;
  if (!workers_proceed_now(publication->workers, error)) return false;

  bool is_linked = link_aside(publication, moves);
  size_t done = is_linked ? 1 : 0;
  while (done < n_moves && rename(moves[done].from, moves[done].to) == 0) done++;
  if (done == n_moves && sync_folder(folder)) {
    for (size_t i = 0; i < publication->replaced.count; i++) unlink(moves[i].to);
    return true;
  }

  error_from_errno(error, errno, "put it in place", moves[n_moves - 1].to);
  if (is_linked && done == 1)
    unlink(moves[0].to);
  else
    while (done--) rename(moves[done].to, moves[done].from);
  return false;
}

void publication_end(Publication *publication) {
  for (size_t i = 0; i < publication->outputs.count; i++) {
    Output *output = publication->outputs.items[i];
    output_abandon(output);
    if (output->temporary) unlink(output->temporary);
  }
}
