// What is asked of a server, and how a service signs it.
#pragma once

#include "remote/response.h"

// One request on the wire: each attempt, and each redirect, is another.
typedef struct {
  const char *method, *url;
  Buffer *lines, *secrets; // for the functions below
} Hop;

// These fail if the value has a control character.
bool hop_add_header(Hop *hop, const char *name, Text value, Error *error);
// No error will show the value's last word.
bool hop_add_secret(Hop *hop, const char *name, Text value, Error *error);

// A service's part in a request. Both functions are optional. Any thread may call them, one at a
// time and under the client's lock, so they make no requests.
typedef struct {
  // Called just before each hop to the origin of the request's URL, and for no other origin.
  bool (*add_headers)(void *context, Hop *hop, Error *error);
  Explainer *explain;
  const char *ca_bundle; // a file of certificates to trust in place of the usual ones, or NULL
  void *context;
} Service;

typedef struct {
  const char *url; // borrowed; it is sent as it is
  Service service;
  bool is_head;          // else it is a GET
  bool keeps_redirects;  // a redirect is the answer, and isn't followed
  size_t max_body_bytes; // a longer body is an error
} Request;

// For an answer that isn't the one that was wanted. The caller puts the path in front.
static inline bool fail_response(Error *error, const Request *request, const Response *response) {
  response_to_error(response, request->service.explain, request->service.context, error);
  return false;
}
