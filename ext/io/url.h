// URLs as paths: their parts, as text. Nothing here makes a request.
//
// A web URL, of http or https, keeps its percent escapes, and may hold bare spaces too. In the
// others, such as hf:// and s3://, a name is spelt as it is.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

// Whether it starts with a scheme and "://". "file://" is only a way to spell a local path.
bool is_url(Text path);
bool is_web_url(Text path);

// All are borrowed from the URL. Those that it lacks have no `data`.
typedef struct {
  Text scheme; // with its "://"
  Text user;   // and password, without the "@"
  Text host;   // and port; or the bucket
  Text path;   // from its first slash on
  Text query;  // without the "?". In other than web URLs a "?" is a glob, unless "key=" follows
} TypedUrl;

TypedUrl url_take_apart(Text url);

// hf://[TYPE/]ORG/REPO[@REVISION][/PATH]. The parts are borrowed, and empty if they are missing.
typedef struct {
  Text type; // such as "datasets"
  Text organization, repository;
  Text revision; // as it is typed; no `data` without an "@"
  Text path;     // from its first slash on
} HubName;

HubName url_hub_name(Text url);

// The start of a URL that no path climbs above: its host, its bucket or its repository.
Text url_root(Text url);

static inline bool is_url_root(Text path) {
  return is_url(path) && url_root(path).size == path.size;
}

// Adds `text`, with %XX for every byte but letters, digits, "-._~" and those in `kept`.
void url_add_escaped(Buffer *out, Text text, const char *kept);
// A "%" that starts no escape stays. The result is NUL-terminated, and may hold NULs.
bool url_unescape(Arena *arena, Text text, Text *plain, Error *error);

// What was typed for a source or a target, fit for a message: a URL loses its password and query.
Shown shown_source(Text typed);
