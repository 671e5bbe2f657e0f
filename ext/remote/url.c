#include "remote/url.h"

enum { HTTP_PORT = 80, HTTPS_PORT = 443, LAST_PORT = 65535 };

static bool take_scheme(Text *text, const char *scheme) {
  size_t size = strlen(scheme);
  if (text->size < size || !text_equal_folded(text_head(*text, size), text_of(scheme)))
    return false;
  *text = text_from(*text, size);
  return true;
}

static bool split_authority(Text authority, UrlParts *parts) {
  for (size_t i = authority.size; i > 0 && !parts->user.data; i--)
    if (authority.data[i - 1] == '@') parts->user = text_head(authority, i - 1);
  if (parts->user.data) authority = text_from(authority, parts->user.size + 1);
  parts->authority = authority;
  parts->host = authority;
  parts->port = parts->is_secure ? HTTPS_PORT : HTTP_PORT;
  Text port = text_drop_digits(&authority);
  if (text_drop(&authority, ":")) {
    parts->host = authority;
    if (port.size && !text_take_number(&port, &parts->port)) return false;
  }
  return parts->host.size && parts->port <= LAST_PORT;
}

bool url_split(const char *url, UrlParts *parts) {
  Text rest = text_of(url);
  *parts = (UrlParts){.is_secure = take_scheme(&rest, "https://"), .query = TEXT("")};
  if (!parts->is_secure && !take_scheme(&rest, "http://")) return false;
  Text authority = text_take_until(&rest, "/?#");
  parts->path = text_take_until(&rest, "?#");
  if (text_take(&rest, "?")) parts->query = text_take_until(&rest, "#");
  return split_authority(authority, parts);
}

bool url_same_origin(const char *a, const char *b) {
  UrlParts first, second;
  if (!url_split(a, &first) || !url_split(b, &second)) return false;
  return first.is_secure == second.is_secure && first.port == second.port &&
         text_equal_folded(first.host, second.host);
}

void url_add_typed(Buffer *out, Text url) { url_add_escaped(out, url, "%:/?#[]@!$&'()*+,;="); }
