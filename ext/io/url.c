#include "io/url.h"

#include <stdio.h>

static bool is_scheme_character(char c) {
  return is_letter(c) || is_digit(c) || c == '+' || c == '-';
}

// Empty if there is none.
static Text scheme_of(Text path) {
  if (path.size == 0 || !is_letter(*path.data)) return TEXT("");
  size_t size = 0;
  while (size < path.size && is_scheme_character(path.data[size])) size++;
  if (!text_starts(text_from(path, size), "://")) return TEXT("");
  return text_head(path, size + strlen("://"));
}

bool is_url(Text path) {
  Text scheme = scheme_of(path);
  return scheme.size > 0 && !text_equal_folded(scheme, TEXT("file://"));
}

bool is_web_url(Text path) {
  Text scheme = scheme_of(path);
  return text_equal_folded(scheme, TEXT("https://")) || text_equal_folded(scheme, TEXT("http://"));
}

static bool starts_with_key(Text text) {
  size_t size = 0;
  while (size < text.size && (is_scheme_character(text.data[size]) || text.data[size] == '_'))
    size++;
  return size > 0 && text_starts(text_from(text, size), "=");
}

static void split_at_query(Text *rest, bool is_web, Text *query) {
  for (size_t i = 0; i < rest->size; i++) {
    if (rest->data[i] != '?') continue;
    Text after = text_from(*rest, i + 1);
    if (!is_web && !starts_with_key(after)) continue;
    *query = after;
    rest->size = i;
    return;
  }
}

TypedUrl url_take_apart(Text url) {
  TypedUrl parts = {.scheme = scheme_of(url)};
  Text rest = text_from(url, parts.scheme.size);
  bool is_web = is_web_url(url);
  if (is_web) rest = text_take_until(&rest, "#");
  split_at_query(&rest, is_web, &parts.query);
  parts.host = text_take_until(&rest, "/");
  parts.path = rest;
  const char *at = memrchr(parts.host.data, '@', parts.host.size);
  if (!at) return parts;
  parts.user = text_head(parts.host, (size_t)(at - parts.host.data));
  parts.host = text_from(parts.host, parts.user.size + 1);
  return parts;
}

// It ends at the next slash, but for the two kinds that the Hub itself names with slashes.
static Text take_revision(Text *rest) {
  Text start = *rest;
  if (!text_take(rest, "refs/pr/")) text_take(rest, "refs/convert/");
  text_take_until(rest, "/");
  return text_head(start, start.size - rest->size);
}

HubName url_hub_name(Text url) {
  static const char *const types[] = {"models", "datasets", "spaces", "kernels", "buckets", NULL};
  Text rest = text_from(url, scheme_of(url).size);
  HubName name = {.type = TEXT("")};
  name.organization = text_take_until(&rest, "/");
  if (text_is_any(name.organization, types) && text_take(&rest, "/")) {
    name.type = name.organization;
    name.organization = text_take_until(&rest, "/");
  }
  text_take(&rest, "/");
  name.repository = text_take_until(&rest, "/@");
  if (text_take(&rest, "@")) name.revision = take_revision(&rest);
  name.path = rest;
  return name;
}

Text url_root(Text url) {
  if (text_starts(url, "hf://")) return text_head(url, url.size - url_hub_name(url).path.size);
  Text rest = text_from(url, scheme_of(url).size);
  text_take_until(&rest, "/");
  return text_head(url, url.size - rest.size);
}

void url_add_escaped(Buffer *out, Text text, const char *kept) {
  for (size_t i = 0; i < text.size; i++) {
    char c = text.data[i];
    bool is_mark = c && (strchr("-._~", c) || strchr(kept, c));
    if (is_letter(c) || is_digit(c) || is_mark)
      buffer_add_byte(out, c);
    else
      buffer_printf(out, "%%%02X", (uint8_t)c);
  }
}

bool url_unescape(Arena *arena, Text text, Text *plain, Error *error) {
  char *bytes = NEW(arena, char, text.size + 1, error);
  if (!bytes) return false;
  size_t size = 0;
  for (size_t i = 0; i < text.size; i++) {
    bool may_be_escape = text.data[i] == '%' && text.size - i > 2;
    int high = may_be_escape ? hex_value(text.data[i + 1]) : -1;
    int low = may_be_escape ? hex_value(text.data[i + 2]) : -1;
    bool is_escape = high >= 0 && low >= 0;
    bytes[size++] = (char)(is_escape ? high * 16 + low : text.data[i]);
    if (is_escape) i += 2;
  }
  *plain = (Text){bytes, size};
  return true;
}

// A password may hold a bare slash, which makes what is before it look like a host and a port.
static bool has_broken_password(TypedUrl parts) {
  Text host = parts.host;
  text_drop_digits(&host);
  return text_contains(host, ":") && !text_ends(host, ":") && !text_starts(host, "[");
}

Shown shown_source(Text typed) {
  const char *mark = typed.size ? memmem(typed.data, typed.size, "://", strlen("://")) : NULL;
  if (!mark) return shown(typed);
  size_t start = (size_t)(mark - typed.data);
  while (start && is_scheme_character(typed.data[start - 1])) start--;
  TypedUrl parts = url_take_apart(text_from(typed, start));
  if (parts.scheme.size == 0 || has_broken_password(parts)) {
    parts.host = TEXT("...");
    parts.path = TEXT("");
  }
  char text[2 * sizeof(Shown)];
  snprintf(text, sizeof text, "%.*s%.*s%.*s", (int)(start + parts.scheme.size), typed.data,
           (int)parts.host.size, parts.host.data, (int)parts.path.size, parts.path.data);
  return shown(text_of(text));
}
