#include "write/patch_folder.h"

#include "io/folder_lock.h"
#include "write/dequantize.h"
#include "write/folder_contents.h"
#include "write/json_file.h"
#include "write/patch_files.h"
#include "write/relisting.h"
#include "write/replaced_folder.h"

#define CONFIG_NAME "config.json"

typedef struct {
  Export *export;
  const WriteJob *job;
  PatchJob *patch;
  const FolderRequest *request;
  FolderTree tree; // its files are in the order of the patch's
  FolderPublication publication;
} Copy;

// Objects are merged in turn, as a model's `text_config` needs.
static bool merge_into(Json *object, const Json *changes, Error *error) {
  for (const Json *change = json_first(changes); change; change = change->next) {
    Json *old = (Json *)json_get_at(object, change->key);
    bool are_objects = json_is(old, JSON_OBJECT) && json_is(change, JSON_OBJECT);
    if (are_objects && !merge_into(old, change, error)) return false;
    if (!are_objects && !json_put_at(object, change->key, *change, error)) return false;
  }
  return true;
}

static bool changes_a_shape(const PatchJob *patch) {
  for (size_t i = 0; i < patch->base->tensors.count; i++) {
    const Tensor *old = patch->base->tensors.items[i], *new = patch->replacements[i];
    // A weight that is dequantized keeps its shape, which is not that of its codes.
    if (new && !old->assembly && !shape_equal(old->shape, new->shape)) return true;
  }
  return false;
}

static bool plan_config(Copy *copy, Error *error) {
  const FolderRequest *request = copy->request;
  Arena *arena = copy->job->arena;
  const char *path = path_join(arena, text_of(request->root), TEXT(CONFIG_NAME), error);
  if (!path) return false;
  PatchFile *file = patch_find_file(copy->patch, path);
  bool dequantizes = file && copy->patch->dequantizes;
  if (file && !request->config && changes_a_shape(copy->patch))
    return misuse(error, "a shape changes, so " CONFIG_NAME " must too. Give the option `config`, "
                         "such as '{\"config\": {\"vocab_size\": 32008}}'");
  if (!json_first(request->config) && !dequantizes) return true;
  if (!file)
    return misuse(error, "%s has no " CONFIG_NAME " for `config` to change", request->root);
  Json *config = patch_read_json(file->source, arena, error);
  if (config && dequantizes) config = without_quantization(config, error);
  return config && merge_into(config, request->config, error) &&
         patch_plan_json(file, config, error);
}

// An index may keep its shards in subfolders.
static bool add_folders_above(Copy *copy, NameIndex *known, Text name, Error *error) {
  Arena *arena = copy->job->arena;
  Text folder = path_folder(name);
  if (text_is(folder, ".") || name_index_find(known, folder)) return true;
  return add_folders_above(copy, known, folder, error) &&
         arena_text(arena, folder, &folder, error) &&
         name_index_add(known, arena, folder, 0, error) &&
         APPEND(arena, copy->tree.folders, folder.data, error);
}

// Shards that have no index must all be there.
static bool is_left_out(const PatchJob *patch, const PatchFile *file) {
  return is_emptied(patch, file) && is_patch_index(patch, patch->files.items[0]);
}

static bool name_files(Copy *copy, Error *error) {
  Arena *arena = copy->job->arena;
  NameIndex folders = {0};
  for (size_t i = 0; i < copy->tree.folders.count; i++)
    if (!name_index_add(&folders, arena, text_of(copy->tree.folders.items[i]), i, error))
      return false;
  for (size_t i = 0; i < copy->patch->files.count; i++) {
    PatchFile *file = copy->patch->files.items[i];
    if (is_left_out(copy->patch, file)) continue;
    file->path = path_from(copy->request->root, file->source->path);
    if (!add_folders_above(copy, &folders, text_of(file->path), error)) return false;
    if (!APPEND(arena, copy->tree.files, file->path, error)) return false;
  }
  return true;
}

static bool withheld_by(Copy *copy, const char *name, unsigned *withheld, Error *error) {
  const char *path =
      path_join(copy->job->arena, text_of(copy->request->root), text_of(name), error);
  if (path) *withheld = snapshot_status(copy->patch->holder->snapshot, path).withheld;
  return path;
}

static bool write_folder(Copy *copy, Error *error) {
  FolderPublication *publication = &copy->publication;
  unsigned withheld;
  if (!withheld_by(copy, ".", &withheld, error)) return false;
  if (!folder_start(publication, withheld, error)) return false;
  for (size_t i = 0; i < copy->tree.folders.count; i++) {
    const char *name = copy->tree.folders.items[i];
    if (!withheld_by(copy, name, &withheld, error)) return false;
    if (!folder_add_folder(publication, name, withheld, error)) return false;
  }
  for (size_t i = copy->patch->files.count; i--;) {
    const PatchFile *file = copy->patch->files.items[i];
    if (is_left_out(copy->patch, file)) continue;
    withheld = file->source->stored.status.withheld;
    Output *output = folder_add_file(publication, file->path, withheld, error);
    if (!output || !write_patch_file(copy->patch, file, output, error)) return false;
  }
  return folder_sync(publication, error);
}

// It looks at the target as it is now, and not as the statement first saw it.
static bool make_way(Copy *copy, OldFolder *old, Error *error) {
  if (!snapshot_vouch(copy->export->catalog->snapshot, true, error)) return false;
  Snapshot now = snapshot_new(copy->export->catalog->snapshot->storage);
  Finder finder = {.snapshot = &now, .arena = copy->job->arena};
  const char *base = copy->request->is_the_models ? copy->request->root : NULL;
  bool ok = find_replaced_folder(&finder, copy->job, base, &copy->tree, &copy->export->databases,
                                 old, error);
  snapshot_free(&now);
  if (!ok) return false;
  return old->tree.files.count == 0 || copy->request->overwrites || misuse(error, EXISTS_ALREADY);
}

// As for a checkpoint's files, there is a look before the long write and one after it.
static bool with_way_made(Copy *copy, const char *parent, bool commits, Error *error) {
  int lock = folder_lock(copy->publication.workers, parent, error);
  if (lock < 0) return false;
  OldFolder old;
  bool ok = make_way(copy, &old, error);
  if (ok && commits)
    ok = folder_commit(&copy->publication, lock, old.exists ? &old.tree : NULL,
                       &copy->export->changes, error);
  folder_unlock(lock);
  return ok;
}

bool patch_folder(Export *export, const WriteJob *job, PatchJob *patch,
                  const FolderRequest *request, Error *error) {
  Copy copy = {export, job, patch, request,
               .publication = {job->holder->workers, job->arena, .target = job->path}};
  Text name = path_base(text_of(job->path));
  if (name.size == 0 || text_is(name, ".") || text_is(name, ".."))
    return misuse(error, "give the new folder a name of its own");
  const char *parent = path_with(job->arena, path_folder(text_of(job->path)), "", error);
  if (!parent || !check_is_permitted(export, parent, error)) return false;

  Home home;
  if (!home_find(&home, patch, request->root, error)) return false;
  if (!home_check_own_files(&home, patch, error)) return false;
  size_t n_own = patch->files.count;
  if (request->is_the_models && !add_folder_contents(patch, request->root, &home,
                                                     &export->databases, &copy.tree.folders, error))
    return false;
  if (!name_files(&copy, error) || !plan_config(&copy, error)) return false;
  if (!plan_patch_files(patch, n_own, error)) return false;
  bool ok = with_way_made(&copy, parent, false, error) && write_folder(&copy, error) &&
            with_way_made(&copy, parent, true, error);
  folder_end(&copy.publication);
  return ok;
}
