#include "remote/url.h"

enum { HTTP_PORT = 80, HTTPS_PORT = 443, LAST_PORT = 65535 };

static bool split_authority(UrlParts *parts) {
  Text host = parts->authority;
  parts->host = host;
  parts->port = parts->is_secure ? HTTPS_PORT : HTTP_PORT;
  Text port = text_drop_digits(&host);
  if (text_drop(&host, ":")) {
    parts->host = host;
    if (port.size && !text_take_number(&port, &parts->port)) return false;
  }
  return parts->host.size && parts->port <= LAST_PORT;
}

bool url_split(const char *url, UrlParts *parts) {
  *parts = (UrlParts){.query = TEXT("")};
  if (!is_web_url(text_of(url))) return false;
  TypedUrl typed = url_take_apart(text_of(url));
  parts->is_secure = text_equal_folded(typed.scheme, TEXT("https://"));
  parts->user = typed.user;
  parts->authority = typed.host;
  parts->path = typed.path;
  if (typed.query.data) parts->query = typed.query;
  return split_authority(parts);
}

bool url_same_origin(const char *a, const char *b) {
  UrlParts first, second;
  if (!url_split(a, &first) || !url_split(b, &second)) return false;
  return first.is_secure == second.is_secure && first.port == second.port &&
         text_equal_folded(first.host, second.host);
}

void url_add_typed(Buffer *out, Text url) { url_add_escaped(out, url, "%:/?#[]@!$&'()*+,;="); }
