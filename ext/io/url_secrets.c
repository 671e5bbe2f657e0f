#include "io/url_secrets.h"

#include <errno.h>
#include <sys/random.h>

#include "io/path.h"

enum { TAG_BYTES = 6, TAG_MARK = '~' };

typedef struct UrlSecret {
  Text root; // the scheme, the tag and the host
  Text user, query;
} UrlSecret;

void url_secrets_init(UrlSecrets *secrets) {
  *secrets = (UrlSecrets){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void url_secrets_destroy(UrlSecrets *secrets) {
  arena_free(&secrets->arena);
  pthread_mutex_destroy(&secrets->lock);
}

static bool is_tag(Text user) {
  return user.size == 1 + 2 * TAG_BYTES && *user.data == TAG_MARK && !text_contains(user, ":");
}

static bool make_root(Arena *arena, TypedUrl parts, Text *root, Error *error) {
  uint8_t bytes[TAG_BYTES];
  if (getentropy(bytes, sizeof bytes) != 0)
    return fail_errno(error, errno, "get random bytes", "getentropy");
  char tag[2 * TAG_BYTES];
  hex_write(bytes, sizeof bytes, tag);
  const char *spelt =
      arena_printf(arena, error, "%.*s%c%.*s@%.*s", (int)parts.scheme.size, parts.scheme.data,
                   TAG_MARK, (int)sizeof tag, tag, (int)parts.host.size, parts.host.data);
  *root = text_of(spelt ? path_clean(arena, text_of(spelt), error) : NULL);
  return root->data;
}

static bool add_secret(UrlSecrets *secrets, TypedUrl parts, Text key, Error *error) {
  Arena *arena = &secrets->arena;
  UrlSecret secret = {0};
  if (!make_root(arena, parts, &secret.root, error)) return false;
  if (parts.user.size && !arena_text(arena, parts.user, &secret.user, error)) return false;
  if (parts.query.size && !arena_text(arena, parts.query, &secret.query, error)) return false;
  if (!arena_text(arena, key, &key, error)) return false;
  size_t place = secrets->secrets.count;
  if (!APPEND(arena, secrets->secrets, secret, error)) return false;
  if (!name_index_add(&secrets->by_root, arena, secret.root, place, error)) return false;
  return name_index_add(&secrets->by_secret, arena, key, place, error);
}

// The same secret on the same host always gets the same tag.
static bool find_root(UrlSecrets *secrets, TypedUrl parts, Text *root, Error *error) {
  Buffer key = {0};
  Text fields[] = {parts.scheme, parts.user, parts.host, parts.query};
  for (size_t i = 0; i < COUNT(fields); i++) {
    if (fields[i].size) buffer_add_text(&key, fields[i]);
    buffer_add_byte(&key, '\0');
  }
  pthread_mutex_lock(&secrets->lock);
  bool ok = buffer_ok(&key, error);
  if (ok && !name_index_find(&secrets->by_secret, buffer_text(&key)))
    ok = add_secret(secrets, parts, buffer_text(&key), error);
  if (ok) {
    const NameEntry *entry = name_index_find(&secrets->by_secret, buffer_text(&key));
    *root = secrets->secrets.items[entry->value].root;
  }
  pthread_mutex_unlock(&secrets->lock);
  buffer_free(&key);
  return ok;
}

// A password with a bare "/", "?" or "#" in it would pass for a host and a path, and be shown.
static bool is_host(Text host) {
  Text name = host;
  if (text_drop_digits(&name).size == 0 || !text_drop(&name, ":")) name = host;
  bool is_ipv6 = text_starts(name, "[") && text_ends(name, "]");
  return is_ipv6 || (name.size > 0 && !text_contains(name, ":"));
}

static bool check_parts(TypedUrl parts, bool is_web, Error *error) {
  if (parts.host.size == 0) return misuse(error, "nothing is named after its scheme");
  if (is_web)
    return is_host(parts.host) ||
           misuse(error, "its host and port are not well-formed. In a password, write / ? and # as "
                         "%%2F, %%3F and %%23");
  if (text_contains(parts.user, ":") || text_contains(parts.host, ":") || parts.query.data)
    return misuse(error, "such a URL takes no password, port or query: credentials and endpoints "
                         "come from the environment");
  return true;
}

// The Hub's download links have it, and it only names the file for a browser.
static bool is_needless_query(TypedUrl parts) {
  return text_is(parts.query, "download=true") && text_contains(parts.path, "/resolve/");
}

const char *url_secrets_hide(UrlSecrets *secrets, Arena *arena, Text url, Error *error) {
  TypedUrl parts = url_take_apart(url);
  bool is_web = is_web_url(url);
  if (!check_parts(parts, is_web, error)) {
    error_wrap(error, "%s", shown_source(url).text);
    return NULL;
  }
  if (!is_web) return path_clean(arena, url, error);

  if (is_needless_query(parts)) parts.query.size = 0;
  Text root = text_head(url, (size_t)(parts.path.data - url.data));
  bool has_secret = parts.query.size > 0 || (parts.user.size > 0 && !is_tag(parts.user));
  if (has_secret && !find_root(secrets, parts, &root, error)) return NULL;
  const char *path = arena_printf(arena, error, "%.*s%.*s", (int)root.size, root.data,
                                  (int)parts.path.size, parts.path.data);
  return path ? path_clean(arena, text_of(path), error) : NULL;
}

static bool restore(UrlSecrets *secrets, const char *path, TypedUrl *parts, Error *error) {
  if (!is_tag(parts->user)) return true;
  pthread_mutex_lock(&secrets->lock);
  const NameEntry *entry = name_index_find(&secrets->by_root, url_root(text_of(path)));
  bool is_known = entry != NULL;
  if (is_known) {
    parts->user = secrets->secrets.items[entry->value].user;
    parts->query = secrets->secrets.items[entry->value].query;
  }
  pthread_mutex_unlock(&secrets->lock);
  return is_known ||
         fail(error, FAULT_UNREADABLE,
              "its URL had a password or a query, which only the connection that was given "
              "it knows. Give the whole URL again, and take new refs from it");
}

const char *url_secrets_reveal(UrlSecrets *secrets, Arena *arena, const char *path, Error *error) {
  static const char kept[] = "%!$&'()*+,;=:@/?[]";
  TypedUrl parts = url_take_apart(text_of(path));
  if (!restore(secrets, path, &parts, error)) return NULL;
  Buffer url = {0};
  buffer_add_text(&url, parts.scheme);
  url_add_escaped(&url, parts.user, "%:");
  if (parts.user.size) buffer_add_byte(&url, '@');
  buffer_add_text(&url, parts.host);
  url_add_escaped(&url, parts.path, kept);
  if (parts.query.size) buffer_add_byte(&url, '?');
  url_add_escaped(&url, parts.query, kept);
  const char *whole =
      buffer_ok(&url, error) ? path_with(arena, buffer_text(&url), "", error) : NULL;
  buffer_free(&url);
  return whole;
}
