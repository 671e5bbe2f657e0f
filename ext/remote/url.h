// Taking URLs apart, and making them. Nothing here loads libcurl or opens a socket.
#pragma once

#include "io/url.h"

// The parts borrow from the URL. One that is absent is empty.
typedef struct {
  bool is_secure;
  Text user;      // with the password, if any
  Text authority; // the host and the port, as they were written
  Text host;      // an IPv6 address keeps its brackets
  uint64_t port;
  Text path, query; // the query is without its '?'
} UrlParts;

// False unless it is an http:// or https:// URL with a host.
bool url_split(const char *url, UrlParts *parts);
// Whether both have one scheme, host and port.
bool url_same_origin(const char *a, const char *b);
// Escapes only what no URL may hold, such as a space.
void url_add_typed(Buffer *out, Text url);
