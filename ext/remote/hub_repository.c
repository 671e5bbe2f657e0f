#include "remote/hub_repository.h"

#include "base/bounds.h"
#include "base/json.h"
#include "io/path.h"
#include "remote/fetch.h"
#include "remote/url.h"

// Nearly every model is listed whole in so many pages. A larger repository is listed by folders.
enum { MOST_DEEP_PAGES = 3 };

static bool is_plain_name(Text name) {
  for (size_t i = 0; i < name.size; i++) {
    char c = name.data[i];
    if (!is_letter(c) && !is_digit(c) && c != '-' && c != '_' && c != '.') return false;
  }
  return name.size > 0 && *name.data != '.';
}

bool hub_check_name(HubName name, Error *error) {
  if (text_is(name.type, "buckets"))
    return misuse(error, "the Hub's buckets are not read, only its repositories");
  if (name.repository.size == 0)
    return misuse(error, "name a repository with its owner, as in hf://openai-community/gpt2");
  if (!is_plain_name(name.organization) || !is_plain_name(name.repository))
    return misuse(error, "the name of a repository has only letters, digits and - _ . in it, and "
                         "is never a pattern");
  if (name.revision.data && name.revision.size == 0)
    return misuse(error, "a branch, a tag or a commit must follow the @");
  return true;
}

static const char *finish_url(Buffer *url, Arena *arena, Error *error) {
  const char *kept = buffer_ok(url, error) ? path_with(arena, buffer_text(url), "", error) : NULL;
  buffer_free(url);
  return kept;
}

static bool is_model(HubName name) { return name.type.size == 0 || text_is(name.type, "models"); }

static void add_repository(Buffer *url, Text type, HubName name) {
  if (type.size) buffer_printf(url, "/%.*s", (int)type.size, type.data);
  buffer_printf(url, "/%.*s/%.*s", (int)name.organization.size, name.organization.data,
                (int)name.repository.size, name.repository.data);
}

static void add_api(Buffer *url, const HubSettings *settings, HubName name) {
  buffer_printf(url, "%s/api", settings->endpoint);
  add_repository(url, is_model(name) ? TEXT("models") : name.type, name);
}

const char *hub_revision_url(const HubSettings *settings, HubName name, Arena *arena,
                             Error *error) {
  Text revision = TEXT("main");
  if (name.revision.data && !url_unescape(arena, name.revision, &revision, error)) return NULL;
  // Git allows no such name, and a server would take it for a step in the path.
  if (text_starts(revision, ".") || text_contains(revision, "..")) {
    misuse(error, "'%s' is not the name of a revision", shown(revision).text);
    return NULL;
  }
  Buffer url = {0};
  add_api(&url, settings, name);
  buffer_add_text(&url, TEXT("/revision/"));
  url_add_escaped(&url, revision, "");
  buffer_add_text(&url, TEXT("?expand=sha"));
  return finish_url(&url, arena, error);
}

const char *hub_file_url(const HubSettings *settings, HubName name, const char *commit,
                         Arena *arena, Error *error) {
  Buffer url = {0};
  buffer_add_text(&url, text_of(settings->endpoint));
  add_repository(&url, is_model(name) ? TEXT("") : name.type, name);
  buffer_printf(&url, "/resolve/%s", commit);
  url_add_escaped(&url, name.path, "/");
  return finish_url(&url, arena, error);
}

// No refusal of a call means that a path is absent: only a listing that lacks it does.
static bool call(const HubRepository *repository, const char *url, Response *response,
                 Error *error) {
  Request request = {.url = url,
                     .service = hub_service(repository->settings),
                     .max_body_bytes = MAX_HUB_ANSWER_BYTES};
  if (!http_fetch(repository->client, &request, response, error)) return false;
  if (response->status == HTTP_OK) return true;
  fail_response(error, &request, response);
  error->fault = FAULT_UNREADABLE;
  error->system_error = 0;
  return false;
}

static bool is_commit(Text text) {
  for (size_t i = 0; i < text.size; i++)
    if (hex_value(text.data[i]) < 0) return false;
  return text.size > 0 && text.size < COMMIT_BYTES;
}

static bool take_commit(HubRepository *repository, Text answer, Error *error) {
  Arena scratch = {0};
  const Json *object = json_parse(answer, &scratch, error);
  Text commit = json_text(json_get(object, "sha"));
  bool ok = commit.data && is_commit(commit);
  if (ok)
    memcpy(repository->commit, commit.data, commit.size);
  else if (object || !error_is_fatal(error))
    error_set(error, FAULT_UNREADABLE,
              "the answer names no commit; is HF_ENDPOINT the Hub's address?");
  arena_free(&scratch);
  return ok;
}

// Link: <URL>; rel="next", among any others. It has no `data` on the last page.
static Text next_link(Text links) {
  while (links.size) {
    const char *open = memchr(links.data, '<', links.size);
    if (!open) break;
    links = text_from(links, (size_t)(open - links.data) + 1);
    const char *close = memchr(links.data, '>', links.size);
    if (!close) break;
    Text url = text_head(links, (size_t)(close - links.data));
    links = text_from(links, url.size);
    const char *following = memchr(links.data, '<', links.size);
    Text marks = following ? text_head(links, (size_t)(following - links.data)) : links;
    if (text_contains(marks, "next")) return url;
  }
  return (Text){0};
}

// Sets `*url` to the next page's, or to NULL.
static bool turn_page(const HubRepository *repository, const Response *response, const char **url,
                      Error *error) {
  Text link = next_link(response_header(response, "Link"));
  *url = NULL;
  if (!link.data) return true;
  *url = path_with(repository->tree.arena, link, "", error);
  if (!*url) return false;
  return url_same_origin(*url, repository->api) ||
         fail(error, FAULT_UNREADABLE,
              "the Hub's listing goes on at another host, which is not asked");
}

static const char *first_page(const HubRepository *repository, const HubEntry *folder, bool is_deep,
                              Error *error) {
  Buffer url = {0};
  buffer_printf(&url, "%s/tree/%s%s", repository->api, repository->commit,
                folder->path.size ? "/" : "");
  url_add_escaped(&url, folder->path, "/");
  if (is_deep) buffer_add_text(&url, TEXT("?recursive=true"));
  return finish_url(&url, repository->tree.arena, error);
}

static bool read_pages(HubRepository *repository, const HubEntry *folder, bool is_deep,
                       bool *is_whole, Error *error) {
  const char *url = first_page(repository, folder, is_deep, error);
  if (!url) return false;
  size_t most_pages = is_deep ? MOST_DEEP_PAGES : MAX_HUB_PAGES;
  uint64_t bytes = 0;
  for (size_t page = 0; url && page < most_pages && bytes <= MAX_HUB_LISTING_BYTES; page++) {
    Response response = {0};
    bool ok = call(repository, url, &response, error);
    Text body = buffer_text(&response.body);
    ok = ok && hub_tree_add_page(&repository->tree, folder, is_deep, body, error);
    ok = ok && turn_page(repository, &response, &url, error);
    bytes += body.size;
    response_free(&response);
    if (!ok) return false;
  }
  *is_whole = !url;
  return true;
}

static bool try_listing_all(HubRepository *repository, Error *error) {
  HubTree *tree = &repository->tree;
  bool is_whole;
  if (!read_pages(repository, hub_tree_find(tree, TEXT("")), true, &is_whole, error)) return false;
  // Git has no empty folders. One of those, or a repeat, shows that a page was not the one asked
  // for.
  if (!is_whole || tree->has_repeats) return true;
  for (size_t i = 0; i < tree->entries.count; i++)
    tree->entries.items[i]->is_listed = tree->entries.items[i]->names.count > 0;
  return true;
}

static bool pin(HubRepository *repository, HubName name, Error *error) {
  const char *url = hub_revision_url(repository->settings, name, repository->tree.arena, error);
  if (!url) return false;
  Response response = {0};
  bool ok = call(repository, url, &response, error) &&
            take_commit(repository, buffer_text(&response.body), error);
  response_free(&response);
  return ok;
}

HubRepository *hub_repository_open(Client *client, HubSettings *settings, HubName name,
                                   Arena *arena, Error *error) {
  HubRepository *repository = NEW(arena, HubRepository, 1, error);
  if (!repository || !hub_tree_init(&repository->tree, arena, error)) return NULL;
  repository->client = client;
  repository->settings = settings;
  Buffer api = {0};
  add_api(&api, settings, name);
  repository->api = finish_url(&api, arena, error);
  bool ok = repository->api && pin(repository, name, error) && try_listing_all(repository, error);
  return ok ? repository : NULL;
}

bool hub_repository_list(HubRepository *repository, HubEntry *folder, Error *error) {
  if (folder->is_listed) return true;
  if (!read_pages(repository, folder, false, &folder->is_listed, error)) return false;
  return folder->is_listed ||
         fail(error, FAULT_LIMIT, "its folder's listing is over the limit of %d pages or 256 MiB",
              MAX_HUB_PAGES);
}

bool hub_repository_find(HubRepository *repository, Text path, HubEntry **entry, Error *error) {
  *entry = hub_tree_find(&repository->tree, path);
  if (*entry) return true;
  HubEntry *folder;
  if (!hub_repository_find(repository, hub_tree_parent(path), &folder, error)) return false;
  if (!folder || folder->kind != PATH_FOLDER) return true;
  if (!hub_repository_list(repository, folder, error)) return false;
  *entry = hub_tree_find(&repository->tree, path);
  return true;
}
