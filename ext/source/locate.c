#include "source/locate.h"

#include <limits.h>

#include "format/registry.h"
#include "io/folder_lock.h"
#include "source/glob.h"
#include "source/hub_page.h"
#include "source/lost_saves.h"
#include "source/pointer.h"

static bool locate_folder(Finder *finder, const char *folder, FolderMeaning meaning,
                          Locations *locations, Error *error) {
  FolderAnswer answer;
  if (!locate_in_folder(finder, folder, meaning, &answer, error)) return false;
  *locations = answer.locations;
  if (locations->count == 0 && reaches_beneath(meaning))
    return fail(error, FAULT_NOT_CHECKPOINT,
                "%s: there is no checkpoint in this folder, or below it", folder);
  if (locations->count == 0)
    return fail(error, FAULT_NOT_CHECKPOINT,
                "%s: there is no checkpoint directly in this folder; '%s/**' looks below it too",
                folder, folder);
  if (!answer.is_unsettled) return true;
  const char *names = list_of_names(finder->arena, text_of(folder), locations, error);
  if (!names) return false;
  if (locations->count == 1)
    return misuse(error, "%s: this folder has no model of its own. Name the one below it (%s)",
                  folder, names);
  return misuse(error,
                "%s: this folder holds %zu checkpoints (%s). Name one, or use '%s/*' for all",
                folder, locations->count, names, folder);
}

static bool add_matched_folder(Search *search, const char *folder, FolderMeaning meaning,
                               Error *error) {
  FolderAnswer answer;
  if (!locate_in_folder(search->finder, folder, meaning, &answer, error))
    return error_is_denial(error) && !is_url(text_of(folder));
  for (size_t i = 0; i < answer.locations.count; i++) {
    Location location = answer.locations.items[i];
    // A folder of logs holds a graph, and no weights.
    if (!reaches_beneath(meaning) && is_auxiliary(&location)) continue;
    if (!search_add(search, location, error)) return false;
  }
  return true;
}

static bool consider_match(Search *search, const char *pattern, const char *path,
                           FolderMeaning meaning, Error *error) {
  bool is_owned;
  if (!search_add_owner(search, path, &is_owned, error)) return false;
  if (is_owned) return true;

  // A pointer is followed only if the pattern spells out its name.
  if (format_of_pointer(path_base(text_of(pattern)))) {
    Location target;
    if (!follow_pointer(search->finder, path, &target, error)) return false;
    if (target.name) return search_add(search, target, error);
  }
  // With `**`, what is in a folder is matched by itself.
  bool is_folder = snapshot_status(search->finder->snapshot, path).kind == PATH_FOLDER;
  if (is_folder && !strstr(pattern, "**")) return add_matched_folder(search, path, meaning, error);
  return is_unfinished(search->finder->snapshot, path) || search_consider(search, path, error);
}

static bool locate_glob(Finder *finder, const char *pattern, FolderMeaning meaning,
                        Locations *locations, Error *error) {
  Strings paths;
  if (!glob_expand(finder, pattern, &paths, error)) return false;
  Search search = {.finder = finder};
  const char *suffix = strrchr(path_base(text_of(pattern)).data, '.');
  if (suffix && !is_glob(suffix)) search.wanted_suffix = text_of(suffix);
  for (size_t i = 0; i < paths.count; i++) {
    if (!workers_proceed(finder->snapshot->storage->workers, error)) return false;
    if (!consider_match(&search, pattern, paths.items[i], meaning, error)) return false;
  }
  if (!search_add_lost_saves(&search, &paths, error)) return false;
  if (!search_finish(&search, error)) return false;
  *locations = search.found;
  return true;
}

// Finds none if nothing is there.
static bool locate_spelling(Finder *finder, Text spelling, FolderMeaning meaning,
                            Locations *locations, Error *error) {
  const char *path = storage_take_path(finder->snapshot->storage, finder->arena, spelling, error);
  if (!path) return false;
  if (snapshot_status(finder->snapshot, path).kind == PATH_FOLDER)
    return locate_folder(finder, path, meaning, locations, error);
  Location one;
  if (!follow_pointer(finder, path, &one, error)) return false;
  if (!one.name && !locate_path(finder, path, &one, error)) return false;
  if (one.name) return APPEND(finder->arena, *locations, one, error);
  if (!is_glob(path) || !snapshot_can_list(text_of(path))) return true;
  return locate_glob(finder, path, meaning, locations, error);
}

// While one of our writers swaps a checkpoint's files, there is a moment when it has none.
static bool locate_between_writes(Finder *finder, Text spelling, FolderMeaning meaning,
                                  Locations *locations, Error *error) {
  const char *path = path_clean(finder->arena, spelling, error);
  if (!path) return false;
  Text folder = path_folder(text_of(path));
  int lock;
  if (!folder_lock_shared(finder->snapshot->storage->workers, folder, &lock, error)) return false;
  snapshot_look_again(finder->snapshot, folder);
  bool ok = locate_spelling(finder, spelling, meaning, locations, error);
  folder_unlock(lock);
  return ok;
}

static bool is_quoted(Text text) {
  if (text.size <= 2) return false;
  char first = text.data[0], last = text.data[text.size - 1];
  return first == last && (first == '"' || first == '\'');
}

// Without what copying and pasting adds to a path.
static Text tidied(Text typed) {
  Text text = text_trim(text_without_bom(typed));
  bool is_bracketed_url =
      text_starts(text, "<") && text_ends(text, ">") && is_url(text_from(text, 1));
  if (is_quoted(text) || is_bracketed_url) text = (Text){text.data + 1, text.size - 2};
  text_take(&text, "file://");
  return text;
}

// A sentence on the checkpoints whose paths start with `path`. It is empty if there are none.
static const char *mention_similar(Finder *finder, const char *path, Error *error) {
  const char *pattern = path_with(finder->arena, text_of(path), "*", error);
  if (!pattern) return NULL;
  Locations similar = {0};
  if (!locate_glob(finder, pattern, FOLDER_MEANS_ALL, &similar, error) && error_is_fatal(error))
    return NULL;
  if (similar.count == 0) return "";
  const char *names = list_of_names(finder->arena, path_folder(text_of(path)), &similar, error);
  if (!names) return NULL;
  return arena_printf(finder->arena, error, ". These start the same way: %s", names);
}

static bool not_found_on_web(Finder *finder, const char *url, Error *error) {
  const char *listable = "as hf://, s3:// and gs:// can";
  if (strchr(url, '*'))
    return misuse(error, "%s: a web server can't be listed, %s, so a pattern matches nothing", url,
                  listable);
  const Error *answer = snapshot_status(finder->snapshot, url).failure;
  return fail(error, FAULT_MISSING_SHARD,
              "%s%s. Name a file, an index of shards or a prefix: a web server can't be listed, %s",
              answer ? answer->message : url, answer ? "" : ": no such file", listable);
}

static bool check_root_is_there(Finder *finder, Text url, Error *error) {
  const char *root = path_with(finder->arena, url_root(url), "", error);
  if (!root) return false;
  FileStatus status = snapshot_status(finder->snapshot, root);
  if (status.kind != PATH_ABSENT) return true;
  if (!status.failure) return fail(error, FAULT_MISSING_SHARD, "%s: nothing is there", root);
  *error = *status.failure;
  return false;
}

// Libraries of paths, such as Python's, take a URL's two slashes for one.
static bool refuse_spoilt_url(Finder *finder, Text typed, Error *error) {
  const Storage *storage = finder->snapshot->storage;
  for (size_t i = 0; i < storage->n_stores && !is_url(typed); i++) {
    const char *scheme = storage->stores[i]->scheme;
    size_t size = strlen(scheme) - 1;
    if (typed.size > size && text_equal_folded(text_head(typed, size), (Text){scheme, size}))
      return misuse(error, "%.*s...: no such file; a URL starts with %s, and this has lost a slash",
                    (int)size, scheme, scheme);
  }
  return is_url(typed) || !text_contains(typed, "://") ||
         misuse(error, "%s: no such file; a URL must start with its scheme",
                shown_source(typed).text);
}

static const char *hint_for(Text typed) {
  if (text_contains(typed, "\\")) return ". Folders are separated by /, not \\";
  if (!text_starts(typed, "hf://")) return "";
  Text path = url_hub_name(typed).path;
  bool is_from_page =
      text_starts(path, "/blob/") || text_starts(path, "/tree/") || text_starts(path, "/resolve/");
  return is_from_page ? ". Leave out the blob, tree or resolve of a web page's address: "
                        "hf://org/repo[@revision]/path"
                      : "";
}

static bool not_found(Finder *finder, Text typed, Error *error) {
  if (!refuse_spoilt_url(finder, typed, error)) return false;
  const char *path = storage_take_path(finder->snapshot->storage, finder->arena, typed, error);
  if (!path) return false;
  if (!snapshot_can_list(text_of(path))) return not_found_on_web(finder, path, error);
  const Error *refusal = snapshot_refusal(finder->snapshot, path);
  if (refusal) {
    *error = *refusal;
    return false;
  }
  if (is_url(typed) && !check_root_is_there(finder, text_of(path), error)) return false;
  if (is_glob(path))
    return fail(error, FAULT_MISSING_SHARD, "%s: no checkpoint matches this pattern", path);
  const char *similar = mention_similar(finder, path, error);
  if (!similar) return false;
  return fail(error, FAULT_MISSING_SHARD, "%s: no such file, folder or checkpoint prefix%s%s", path,
              similar, hint_for(typed));
}

static bool locate_local(Finder *finder, Text typed, Text tidy, FolderMeaning meaning,
                         Locations *locations, Error *error) {
  if (!locate_spelling(finder, typed, meaning, locations, error)) return false;
  bool is_worth_tidying = !locations->count && tidy.size < typed.size;
  if (is_worth_tidying && !locate_spelling(finder, tidy, meaning, locations, error)) return false;
  return locations->count || locate_between_writes(finder, tidy, meaning, locations, error);
}

static bool locate_url(Finder *finder, Text url, FolderMeaning meaning, Locations *locations,
                       Error *error) {
  if (is_web_url(url) && !refuse_hub_page(url, error)) return false;
  if (!locate_spelling(finder, url, meaning, locations, error)) return false;
  if (locations->count || is_web_url(url) || !text_contains(url, "%")) return true;
  // A name that was copied from a browser has escapes, which only a web URL takes as such.
  Text root = url_root(url), plain;
  if (!url_unescape(finder->arena, text_from(url, root.size), &plain, error)) return false;
  const char *respelt = path_with(finder->arena, root, plain.data, error);
  return respelt && locate_spelling(finder, text_of(respelt), meaning, locations, error);
}

bool source_locate(Finder *finder, Text typed, FolderMeaning meaning, Locations *locations,
                   Error *error) {
  Text tidy = tidied(typed);
  *locations = (Locations){0};
  if (tidy.size == 0)
    return misuse(error, "the source is empty: give a path, a glob, a ref or a BLOB");
  if (memchr(typed.data, 0, typed.size))
    return misuse(error, "the source has a NUL in it, so it is no path; the bytes of a file must "
                         "be given as a BLOB");
  // The query of a signed URL may be long, and is no part of its path.
  size_t query_size = is_web_url(tidy) ? url_take_apart(tidy).query.size : 0;
  if (typed.size - query_size >= PATH_MAX)
    return misuse(error, "%s: this path is too long", shown_source(typed).text);
  bool ok = is_url(tidy) ? locate_url(finder, tidy, meaning, locations, error)
                         : locate_local(finder, typed, tidy, meaning, locations, error);
  ok = ok && (locations->count || not_found(finder, tidy, error));
  return snapshot_vouch(finder->snapshot, ok, error);
}
