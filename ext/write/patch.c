#include "write/patch.h"

#include <assert.h>

#include "format/huggingface/names.h"
#include "format/registry.h"
#include "format/safetensors/types.h"
#include "source/ref.h"
#include "source/source.h"
#include "write/links.h"
#include "write/patch_files.h"
#include "write/patch_folder.h"
#include "write/replacements.h"
#include "write/target.h"

static bool read_options(const Export *export, FolderRequest *request, PatchJob *patch,
                         Error *error) {
  const Json *options;
  if (!parse_options(export, &options, error)) return false;
  for (const Json *value = json_first(options); value; value = value->next) {
    bool *flag = text_is(value->key, "dequantize") ? &patch->dequantizes : NULL;
    if (text_is(value->key, "add")) flag = &patch->may_add;
    if (text_is(value->key, "overwrite")) flag = &request->overwrites;
    if (text_is(value->key, "config") && json_is(value, JSON_OBJECT))
      request->config = value;
    else if (!flag || !json_read_flag(value, flag))
      return misuse(error,
                    "the option '%s' is unknown, or has the wrong type: there are overwrite, add "
                    "and dequantize (true or false) and config (an object)",
                    shown(value->key).text);
  }
  return true;
}

// A copy would hide the damage, or hand it on.
static bool check_is_sound(const Checkpoint *base, Error *error) {
  const Flaw *flaw = base->flaws.count ? base->flaws.items[0] : NULL;
  for (size_t i = 0; !flaw && i < base->tensors.count; i++) flaw = base->tensors.items[i]->flaw;
  if (!flaw) return true;
  fail_with_flaw(error, flaw);
  error_blame(error, base->name, flaw->tensor);
  return false;
}

static bool check_is_patchable(Checkpoint *base, Error *error) {
  if (!base->format->patcher)
    return fail(error, FAULT_UNSUPPORTED,
                "%s is in the format %s, which can't be patched. tensor_write can put its tensors "
                "in another",
                base->name, base->format->name);
  return check_is_sound(base, error) && checkpoint_load_variables(base, error);
}

static Checkpoint *open_base(Export *export, Error *error) {
  if (is_ref(export->base)) {
    misuse(error, "the base must be a checkpoint's path, and not a ref");
    return NULL;
  }
  Contents contents = {0};
  if (!source_open_one(export->catalog, export->base, false, &contents, error)) return NULL;
  return contents.checkpoint;
}

static bool is_sharded(const PatchJob *patch) {
  bool is_unindexed_set = patch->files.count > 1 && !patch->base->format->patcher->companion;
  return is_unindexed_set || is_patch_index(patch, patch->files.items[0]);
}

// Whether the folder that the checkpoint lies in is one model, as Hugging Face's are.
static bool has_folder_to_itself(const Export *export, const PatchJob *patch, const char *typed,
                                 Text folder) {
  Snapshot *snapshot = export->catalog->snapshot;
  const Checkpoint *base = patch->base;
  if (base->format->patcher->companion) return false;
  bool is_pretrained = pretrained_rank(path_base(text_of(base->name))) != NOT_PRETRAINED;
  bool has_config = snapshot_kind(snapshot, folder, "/config.json") == PATH_FILE;
  if (snapshot_status(snapshot, typed).kind != PATH_FOLDER)
    return is_sharded(patch) && is_pretrained && has_config;
  bool wants_folder = !format_suggested_by(text_of(export->name));
  return is_pretrained || has_config || (wants_folder && base->format == &safetensors_format);
}

// Leaves `root` NULL if the copy is to be a file, or files with one prefix.
static bool find_root(Export *export, const PatchJob *patch, FolderRequest *request, Error *error) {
  const char *name = patch->base->name;
  if (snapshot_status(export->catalog->snapshot, name).kind == PATH_FOLDER) {
    request->root = name;
    request->is_the_models = true;
    return true;
  }
  const char *typed =
      storage_take_path(export->catalog->snapshot->storage, export->arena, export->base, error);
  const char *folder = path_with(export->arena, path_folder(text_of(name)), "", error);
  if (!typed || !folder) return false;
  request->is_the_models = has_folder_to_itself(export, patch, typed, text_of(folder));
  if (request->is_the_models || is_sharded(patch)) request->root = folder;
  return true;
}

// Loaders go by the suffix. ".ckpt" says nothing, since every framework uses it.
static bool check_suffix(const Checkpoint *base, Text path, const char *root, Error *error) {
  const Format *suggested = format_suggested_by(path);
  if (!suggested || suggested->suffix_takes_step) return true;
  if (suggested == format_suggested_by(text_of(root ? root : base->name))) return true;
  if (root)
    return misuse(error, "the copy of %s is a folder, and this is the name of a file", root);
  return suggested == base->format ||
         misuse(error, "its suffix is of another format than that of %s, which is %s", base->name,
                base->format->name);
}

static bool write_files(const WriteJob *job, Error *error) {
  const PatchJob *patch = job->plan;
  for (size_t i = patch->files.count; i--;) {
    const PatchFile *file = patch->files.items[i];
    Output *output = publication_create(job->publication, file->path, error);
    if (!output || !write_patch_file(patch, file, output, error)) return false;
  }
  return true;
}

// What the paths of the base's files all start with, and the target takes the place of.
static Text prefix_of(const PatchJob *patch) {
  Text prefix = text_of(patch->files.items[0]->source->path);
  uint64_t n_shards;
  if (patch->base->format->prefix)
    patch->base->format->prefix->drop_ending(&prefix);
  else if (patch->base->format->patcher->companion)
    path_drop_shard(&prefix, &n_shards);
  return prefix;
}

static bool add_companion(PatchJob *patch, WriteJob *job, Text prefix, Error *error) {
  const char *ending = patch->base->format->patcher->companion;
  if (!ending || snapshot_kind(patch->holder->snapshot, prefix, ending) == PATH_ABSENT) return true;
  const char *path = path_with(job->arena, prefix, ending, error);
  job->companion = path ? path_with(job->arena, text_of(job->path), ending, error) : NULL;
  if (!job->companion) return false;
  if (patch_find_file(patch, path)) return true;
  File *file = checkpoint_add_file(patch->holder, path, error);
  return file && patch_add_file(patch, file, error);
}

static bool check_links(const PatchJob *patch, Text prefix, Error *error) {
  const char *folder = path_with(&patch->holder->arena, path_folder(prefix), "", error);
  Home home;
  return folder && home_find(&home, patch, folder, error) &&
         home_check_own_files(&home, patch, error);
}

static bool patch_beside(Export *export, WriteJob *job, PatchJob *patch, bool overwrites,
                         Error *error) {
  if (!target_path(export->arena, export->path, error)) return false;
  Text prefix = prefix_of(patch);
  size_t n_own = patch->files.count;
  if (!add_companion(patch, job, prefix, error)) return false;
  if (!check_links(patch, prefix, error)) return false;
  unsigned withheld = 0;
  for (size_t i = 0; i < patch->files.count; i++) {
    PatchFile *file = patch->files.items[i];
    assert(strncmp(file->source->path, prefix.data, prefix.size) == 0);
    withheld |= file->source->stored.status.withheld;
    file->path = path_with(job->arena, text_of(job->path), file->source->path + prefix.size, error);
    if (!file->path || !APPEND(job->arena, job->files, file->path, error)) return false;
  }
  if (!plan_patch_files(patch, n_own, error)) return false;

  Writer writer = {.write = write_files};
  const Writer *usual = patch->base->format->writer;
  if (usual && !job->companion) writer.check_beside = usual->check_beside;
  job->writer = &writer;
  job->plan = patch;
  bool ok = publish(export, job, overwrites, withheld, error);
  job->writer = NULL;
  return ok;
}

static bool patch_with(Export *export, WriteJob *job, PatchJob *patch, FolderRequest *request,
                       Error *error) {
  if (!check_is_patchable(patch->base, error)) return false;
  if (!read_replacements(export->catalog, export->tensors, patch, job, error)) return false;
  if (!list_patch_files(patch, error) || !find_root(export, patch, request, error)) return false;
  if (!check_suffix(patch->base, text_of(job->path), request->root, error)) return false;
  if (request->root) return patch_folder(export, job, patch, request, error);
  if (request->config)
    return misuse(error, "the option `config` is for a model's folder, which %s is not",
                  patch->base->name);
  return patch_beside(export, job, patch, request->overwrites, error);
}

static bool patch_named(Export *export, Error *error) {
  FolderRequest request = {0};
  if (!check_is_permitted(export, export->name, error)) return false;
  PatchJob patch = {0};
  if (!read_options(export, &request, &patch, error)) return false;
  patch.base = open_base(export, error);
  if (!patch.base) return false;
  // Errors in what is computed name the target, and those in what is copied the base.
  WriteJob job = {.path = export->name, .arena = export->arena};
  job.holder = checkpoint_new(export->catalog->snapshot, export->name, error);
  if (job.holder) patch.holder = checkpoint_new(export->catalog->snapshot, patch.base->name, error);
  bool ok = patch.holder && patch_with(export, &job, &patch, &request, error);
  if (patch.holder) checkpoint_release(patch.holder);
  if (job.holder) checkpoint_release(job.holder);
  checkpoint_release(patch.base);
  return ok;
}

bool export_patch(Export *export, Error *error) {
  // A folder may be given with a slash at its end.
  Text path = export->path;
  if (path.size > 1) text_drop(&path, "/");
  if (text_ends_folded(path, ".json"))
    misuse(error, "the copy of an index and its shards is a folder; give that a name");
  else
    export->name = target_path(export->arena, path, error);
  if (export->name && patch_named(export, error)) return true;
  error_blame(error, export->name ? export->name : shown_source(export->path).text, (Text){0});
  return false;
}
