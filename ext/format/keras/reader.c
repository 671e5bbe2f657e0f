// Keras's files, and any other HDF5. A .keras is a zip or a folder of the three files named below.
#include "container/hdf5/file.h"
#include "container/range.h"
#include "format/keras/metadata.h"
#include "format/keras/patcher.h"
#include "format/keras/quantized.h"
#include "format/keras/variables.h"
#include "format/keras/weights.h"
#include "io/path.h"

#define WEIGHTS_NAME "model.weights.h5"
#define CONFIG_NAME "config.json"
#define ABOUT_NAME "metadata.json"

extern const Format keras_folder_format;

static KerasState *state_of(Checkpoint *checkpoint, Error *error) {
  if (!checkpoint->state) checkpoint->state = NEW(&checkpoint->arena, KerasState, 1, error);
  return checkpoint->state;
}

// `*extent` stays NULL if there is no such member.
static bool find_member(const ZipArchive *archive, const char *name, Extent **extent,
                        Error *error) {
  ZipMember *member = zip_find(archive, text_of(name));
  if (!member) return true;
  *extent = &member->extent;
  return zip_locate(member, error);
}

static bool refuse_other_zip(const ZipArchive *archive, Error *error) {
  if (!zip_find(archive, TEXT(CONFIG_NAME)) || !zip_find(archive, TEXT(ABOUT_NAME)))
    return decline(error, "it is a zip archive; unpack it, and name what is inside");
  if (zip_find(archive, TEXT("model.weights.npz")))
    return fail(error, FAULT_UNSUPPORTED,
                "its weights are pickled in model.weights.npz, which is not read; load it, and "
                "save it again");
  return decline(error, "it is a zip archive with no " WEIGHTS_NAME);
}

static bool open_archive(Checkpoint *checkpoint, KerasState *state, Extent *range, Error *error) {
  ZipArchive archive;
  Extent *weights = NULL;
  if (!zip_list(&archive, range, &checkpoint->arena, error)) return false;
  if (!find_member(&archive, WEIGHTS_NAME, &weights, error)) return false;
  if (!weights) return refuse_other_zip(&archive, error);
  if (!find_member(&archive, CONFIG_NAME, &state->config, error)) return false;
  if (!find_member(&archive, ABOUT_NAME, &state->about, error)) return false;
  if (!keras_list_weights(checkpoint, weights, error)) return false;
  return APPEND(&checkpoint->arena, checkpoint->archives, archive, error);
}

static bool open_keras(Checkpoint *checkpoint, Extent *range, Error *error) {
  RangeHead head;
  if (!range_accept(range, error) || !range_read_head(range, &head, error)) return false;
  KerasState *state = state_of(checkpoint, error);
  if (!state) return false;
  if (zip_has_magic(head.text)) return open_archive(checkpoint, state, range, error);
  return keras_list_weights(checkpoint, range, error);
}

// One with a larger user block than the head shows is known by its suffix.
static bool has_user_block(Text head) {
  enum { TAR_MAGIC_AT = 257 };
  if (head.size <= SMALLEST_USER_BLOCK || text_starts(text_from(head, TAR_MAGIC_AT), "ustar"))
    return false;
  for (size_t at = SMALLEST_USER_BLOCK; at < head.size; at *= 2)
    if (text_starts(text_from(head, at), HDF5_MAGIC)) return true;
  return false;
}

static Match probe(const Probe *probe) {
  if (text_starts(probe->head, HDF5_MAGIC)) return MATCH_CERTAIN;
  if (!zip_has_magic(probe->head)) return has_user_block(probe->head) ? MATCH_POSSIBLE : MATCH_NO;
  bool is_as_saved = text_is(zip_first_name(probe->head), ABOUT_NAME) &&
                     text_contains(probe->head, "\"keras_version\"");
  return is_as_saved ? MATCH_CERTAIN : MATCH_POSSIBLE;
}

// BackupAndRestore keeps the save before its latest, and restores that only if the latest fails.
static bool choose(Finder *finder, Text folder, Locations *candidates, Error *error) {
  (void)error;
  if (snapshot_kind(finder->snapshot, folder, "/latest.weights.h5") != PATH_FILE) return true;
  size_t n_kept = 0;
  for (size_t i = 0; i < candidates->count; i++) {
    Text name = path_base(text_of(candidates->items[i].path));
    if (!text_is(name, "latest.weights.h5.bkp")) candidates->items[n_kept++] = candidates->items[i];
  }
  candidates->count = n_kept;
  return true;
}

const Format keras_format = {
    .name = "keras",
    .suffixes = (const char *const[]){".h5", ".hdf5", ".keras", ".h5.bkp", NULL},
    .choose = choose,
    .takes_config = true,
    .probe = probe,
    .open = open_keras,
    .add_variables = keras_add_variables,
    .mark_bare_parts = keras_mark_quantized,
    .add_metadata = keras_add_metadata,
    .patcher = &keras_patcher,
};

static bool claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  static const char *const members[] = {"/" WEIGHTS_NAME, "/" CONFIG_NAME, "/" ABOUT_NAME};
  for (size_t i = 0; i < COUNT(members); i++)
    if (snapshot_kind(finder->snapshot, folder, members[i]) != PATH_FILE) return true;
  const char *name = path_with(finder->arena, folder, "", error);
  const char *path = name ? path_join(finder->arena, folder, TEXT(WEIGHTS_NAME), error) : NULL;
  if (!path) return false;
  claim->location = (Location){name, path, &keras_folder_format};
  return APPEND(finder->arena, claim->parts, path, error);
}

static Extent *add_sibling(Checkpoint *checkpoint, const File *first, const char *name,
                           Error *error) {
  Text folder = path_folder(text_of(first->path));
  const char *path = path_join(&checkpoint->arena, folder, text_of(name), error);
  File *file = path ? checkpoint_add_file(checkpoint, path, error) : NULL;
  return file ? checkpoint_add_extent(checkpoint, whole_file(file), error) : NULL;
}

static bool open_folder(Checkpoint *checkpoint, Extent *weights, Error *error) {
  checkpoint->format = &keras_format;
  if (!open_keras(checkpoint, weights, error)) return false;
  KerasState *state = checkpoint->state;
  state->config = add_sibling(checkpoint, weights->file, CONFIG_NAME, error);
  if (!state->config) return false;
  state->about = add_sibling(checkpoint, weights->file, ABOUT_NAME, error);
  return state->about;
}

// What `model.save(folder, zipped=False)` writes. It takes on Keras's format as it is opened.
const Format keras_folder_format = {
    .name = "keras",
    .claim_folder = claim_folder,
    .open = open_folder,
};
