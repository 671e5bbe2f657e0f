#include "io/folder_publication.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/local_store.h"

static const char *within(FolderPublication *publication, const char *folder, const char *name,
                          Error *error) {
  return path_join(publication->arena, text_of(folder), text_of(name), error);
}

bool folder_start(FolderPublication *publication, unsigned withheld, Error *error) {
  const char *shell = spare_name(publication->arena, publication->target, ".tmp", error);
  const char *root = shell ? within(publication, shell, "new", error) : NULL;
  if (!root) return false;
  if (mkdir(shell, S_IRWXU)) return fail_errno(error, errno, "create it", publication->target);
  publication->shell = shell;
  publication->root = root;
  publication->output.descriptor = -1;
  return mkdir(root, 0777 & ~withheld) == 0 ||
         fail_errno(error, errno, "create it", publication->target);
}

bool folder_add_folder(FolderPublication *publication, const char *name, unsigned withheld,
                       Error *error) {
  const char *path = within(publication, publication->root, name, error);
  if (!path || !APPEND(publication->arena, publication->made.folders, name, error)) return false;
  return mkdir(path, 0777 & ~withheld) == 0 || fail_errno(error, errno, "create it", name);
}

Output *folder_add_file(FolderPublication *publication, const char *name, unsigned withheld,
                        Error *error) {
  Output *output = &publication->output;
  *output = (Output){.workers = publication->workers, .descriptor = -1};
  output->target = within(publication, publication->target, name, error);
  const char *path = output->target ? within(publication, publication->root, name, error) : NULL;
  if (!path || !APPEND(publication->arena, publication->made.files, name, error)) return NULL;
  return output_create(output, path, 0666 & ~withheld, error) ? output : NULL;
}

static bool sync_folder_at(const char *path, const char *label, Error *error) {
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return fail_errno(error, errno, "write it", label);
  bool ok = sync_folder(folder) || fail_errno(error, errno, "write it", label);
  close(folder);
  return ok;
}

bool folder_sync(FolderPublication *publication, Error *error) {
  const Strings *folders = &publication->made.folders;
  for (size_t i = 0; i < folders->count; i++) {
    const char *path = within(publication, publication->root, folders->items[i], error);
    if (!path || !sync_folder_at(path, publication->target, error)) return false;
  }
  return sync_folder_at(publication->root, publication->target, error);
}

// Each gets the access of the old one of its name or, with none, the strictest of them all.
static bool inherit_access(FolderPublication *publication, const Strings *new, const Strings *old,
                           Error *error) {
  if (old->count == 0) return true;
  Arena *arena = publication->arena;
  Strings old_paths = {0};
  for (size_t i = 0; i < old->count; i++) {
    const char *path = within(publication, publication->target, old->items[i], error);
    if (!path || !APPEND(arena, old_paths, path, error)) return false;
  }
  FileAccess strictest;
  if (!access_in_common(&old_paths, arena, &strictest, error)) return false;
  for (size_t i = 0; i < new->count; i++) {
    const char *old_path = within(publication, publication->target, new->items[i], error);
    const char *path = within(publication, publication->root, new->items[i], error);
    if (!old_path || !path) return false;
    FileAccess access = strictest;
    Strings namesake = {.items = &old_path, .count = 1};
    bool has_namesake = local_status(old_path).kind != PATH_ABSENT;
    if (has_namesake && !access_in_common(&namesake, arena, &access, error)) return false;
    if (!access_apply_at(&access, path, old_path, error)) return false;
  }
  return true;
}

static bool inherit_all_access(FolderPublication *publication, const FolderTree *old,
                               Error *error) {
  Strings root = {.items = (const char *[]){"."}, .count = 1};
  return inherit_access(publication, &publication->made.files, &old->files, error) &&
         inherit_access(publication, &publication->made.folders, &old->folders, error) &&
         inherit_access(publication, &root, &root, error);
}

static bool note_change(FolderPublication *publication, const char *path, const char *name,
                        const char *beside, bool is_new, FileChanges *changes, Error *error) {
  const char *folder = path_with(publication->arena, path_folder(text_of(beside)), "", error);
  if (!folder) return false;
  FileChange change = {path_base(text_of(name)).data, local_status(folder).identity,
                       local_status(path).identity, is_new};
  return APPEND(publication->arena, *changes, change, error);
}

static bool note_tree(FolderPublication *publication, const char *root, const FolderTree *tree,
                      FileChanges *changes, Error *error) {
  bool is_new = root == publication->root;
  const Strings *lists[] = {&tree->files, &tree->folders};
  for (size_t list = 0; list < COUNT(lists); list++)
    for (size_t i = lists[list]->count; i--;) {
      const char *path = within(publication, root, lists[list]->items[i], error);
      if (!path || !note_change(publication, path, path, path, is_new, changes, error))
        return false;
    }
  const char *target = publication->target;
  return note_change(publication, root, target, target, is_new, changes, error);
}

// It needs no memory and no descriptor, the lack of which may be why it is called.
static void remove_within(const char *root, const char *name) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/%s", root, name) < (int)sizeof path) remove(path);
}

// Only what is listed goes. A link in the folder's place goes as a link.
static void remove_tree(const char *root, const FolderTree *tree) {
  struct stat info;
  if (lstat(root, &info) == 0 && S_ISDIR(info.st_mode)) {
    for (size_t i = 0; i < tree->files.count; i++) remove_within(root, tree->files.items[i]);
    for (size_t i = tree->folders.count; i--;) remove_within(root, tree->folders.items[i]);
  }
  remove(root);
}

bool folder_commit(FolderPublication *publication, int parent, const FolderTree *old,
                   FileChanges *changes, Error *error) {
  const char *target = publication->target, *root = publication->root;
  const char *aside = spare_name(publication->arena, target, ".old", error);
  if (!aside) return false;
  if (old && !inherit_all_access(publication, old, error)) return false;
  if (old && !note_tree(publication, target, old, changes, error)) return false;
  if (!note_tree(publication, root, &publication->made, changes, error)) return false;
  if (!workers_proceed_now(publication->workers, error)) return false;

  if (old && rename(target, aside)) return fail_errno(error, errno, "replace it", target);
  bool is_moved = rename(root, target) == 0;
  if (is_moved && sync_folder(parent)) {
    if (old) remove_tree(aside, old);
    return true;
  }
  error_from_errno(error, errno, "put it in place", target);
  if (is_moved) rename(target, root);
  if (old) rename(aside, target);
  return false;
}

void folder_end(FolderPublication *publication) {
  if (!publication->shell) return;
  output_abandon(&publication->output);
  remove_tree(publication->root, &publication->made);
  rmdir(publication->shell);
}
