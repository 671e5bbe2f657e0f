// Flax's files. They have no magic number and often no suffix, so one is known by holding an array.
#include "container/range.h"
#include "format/flax/array.h"
#include "format/flax/roles.h"
#include "format/flax/tree.h"
#include "format/flax/values.h"
#include "model/format.h"

#define SUFFIX ".msgpack"

static bool note_placeholder(void *checkpoint, Text name, Text target, Error *error) {
  (void)target;
  error_set(error, FAULT_UNSUPPORTED,
            "this file holds only a placeholder for it, and its values are kept elsewhere");
  return checkpoint_defer(checkpoint, name, true, error);
}

// As Flax names the saves of a run, unless it is given another prefix.
static bool is_named_as_save(Text path) {
  if (!path.data) return false;
  Text name = path_base(path);
  return text_drop_digits(&name).size > 0 && text_is(name, "checkpoint_");
}

static bool open_flax(Checkpoint *checkpoint, Extent *range, Error *error) {
  RangeHead head;
  if (!range_accept(range, error) || !range_read_head(range, &head, error)) return false;
  if (!checkpoint->state) checkpoint->state = range; // whose plain values are the metadata
  Text path = range_path(range);
  bool is_expected = text_ends_folded(path, SUFFIX) || is_named_as_save(path);
  FlaxListing listing = {note_placeholder, checkpoint, .is_doubtful = !is_expected};
  size_t n_flaws = checkpoint->flaws.count;
  bool ok = flax_list_tree(checkpoint, range, &listing, error);
  if (listing.has_array) return ok;
  if (listing.is_doubtful) {
    if (!ok && error->fault != FAULT_LIMIT) return decline_if_unparsed(error);
    return decline(error, "it holds none of Flax's arrays");
  }
  if (!ok) return false;
  if (checkpoint->flaws.count > n_flaws)
    return decline(error, "it is not one tree in MessagePack, as Flax saves it");
  return !listing.has_bytes ||
         fail(error, FAULT_UNSUPPORTED, "it is MessagePack, but its values are not Flax's arrays");
}

// Goes through the tokens of a tree as far as the stream does.
static Match look_for_array(Stream *stream) {
  Error ignored;
  MsgpackToken token;
  for (uint64_t n_awaited = 1; n_awaited > 0; n_awaited--) {
    if (!msgpack_next(stream, &token, &ignored))
      return ignored.fault == FAULT_TRUNCATED ? MATCH_POSSIBLE : MATCH_NO;
    FlaxArray array;
    if (flax_is_array(token))
      return flax_describe_array(stream, token, &array, &ignored) ? MATCH_CERTAIN : MATCH_POSSIBLE;
    if (msgpack_has_bytes(token) && !stream_skip(stream, token.size, &ignored))
      return MATCH_POSSIBLE;
    n_awaited += msgpack_count_children(token);
  }
  return stream_left(stream) ? MATCH_NO : MATCH_POSSIBLE;
}

static Match probe(const Probe *probe) {
  File head;
  file_init_memory(&head, probe->file->storage, NULL, probe->head);
  Extent extent = whole_file(&head);
  Stream stream;
  stream_init(&stream, &extent, 0, extent.size);
  Error ignored;
  MsgpackToken root;
  if (!msgpack_next(&stream, &root, &ignored)) return MATCH_NO;
  if (!flax_is_array(root) && msgpack_count_children(root) == 0) return MATCH_NO;
  stream.at = 0;
  return look_for_array(&stream);
}

// Flax writes a save under this name, and renames it once it is whole.
static bool is_unfinished_save(Snapshot *snapshot, const char *path) {
  return text_is(path_base(text_of(path)), "checkpoint_tmp") &&
         snapshot_status(snapshot, path).kind == PATH_FILE;
}

// A file that is named as a save, and is empty, a placeholder, zeros or the start of a tree, is a
// damaged one. To pass it over would make an earlier save the latest.
static bool looks_like_save(File *file, bool *is_save, Error *error) {
  static const char zeros[16];
  bool is_named = is_named_as_save(text_of(file->path));
  Probe ends;
  if (!probe_file(&ends, file, error)) {
    *is_save = is_named;
    return !error_is_fatal(error) && (error->fault != FAULT_UNREADABLE || error_is_denial(error));
  }
  Match match = probe(&ends);
  bool is_whole_head = ends.head.size == file->size;
  bool is_zeroed = ends.head.size >= sizeof zeros && !memcmp(ends.head.data, zeros, sizeof zeros);
  bool is_damaged = is_zeroed || (match == MATCH_POSSIBLE && is_whole_head);
  *is_save = match == MATCH_CERTAIN || (is_named && is_damaged);
  return true;
}

static bool is_flax_save(Snapshot *snapshot, const char *path, bool *is_save, Error *error) {
  File file;
  file_init(&file, snapshot, path);
  *is_save = false;
  bool ok = !file_is_regular(&file) || looks_like_save(&file, is_save, error);
  file_close(&file);
  return ok;
}

extern const Format flax_format;

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  if (!is_named_as_save(path)) return true;
  const char *name = path_with(finder->arena, path, "", error);
  bool is_save;
  if (!name || !is_flax_save(finder->snapshot, name, &is_save, error)) return false;
  if (is_save) *location = (Location){name, name, &flax_format};
  return true;
}

// A run is files such as checkpoint_9 and checkpoint_10, of which Flax restores the last.
static bool choose(Finder *finder, Text folder, Locations *candidates, Error *error) {
  (void)folder;
  if (candidates->count < 2) return true;
  Location last = candidates->items[candidates->count - 1];
  Text prefix = text_of(last.name);
  text_drop_digits(&prefix);
  for (size_t i = 0; i < candidates->count; i++) {
    Text name = text_of(candidates->items[i].name);
    if (text_drop_digits(&name).size == 0 || !text_equal(name, prefix)) return true;
  }
  bool is_flax;
  if (!is_flax_save(finder->snapshot, last.path, &is_flax, error)) return false;
  if (!is_flax) return true;
  candidates->items[0] = last;
  candidates->count = 1;
  return true;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  return !checkpoint->state || flax_put_values(checkpoint->state, object, error);
}

const Format flax_format = {
    .name = "flax",
    .suffixes = (const char *const[]){SUFFIX, NULL},
    .framework = "flax",
    .may_hold_settings = true,
    .claim = claim,
    .choose = choose,
    .is_unfinished_save = is_unfinished_save,
    .takes_config = true,
    .probe = probe,
    .open = open_flax,
    .add_variables = jax_assign_roles,
    .add_metadata = add_metadata,
};
