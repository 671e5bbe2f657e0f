// What a server has answered, and how a refusal is put to the user.
#pragma once

#include "base/buffer.h"

enum {
  HTTP_OK = 200,
  HTTP_PARTIAL = 206,
  HTTP_MOVED = 301,
  HTTP_SEE_OTHER = 303,
  HTTP_TEMPORARY_REDIRECT = 307,
  HTTP_PERMANENT_REDIRECT = 308,
  HTTP_BAD_REQUEST = 400,
  HTTP_UNAUTHORIZED = 401,
  HTTP_FORBIDDEN = 403,
  HTTP_NOT_FOUND = 404,
  HTTP_TIMEOUT = 408,
  HTTP_GONE = 410,
  HTTP_PRECONDITION_FAILED = 412,
  HTTP_BAD_RANGE = 416,
  HTTP_TOO_MANY_REQUESTS = 429,
  HTTP_SERVER_ERROR = 500,
  HTTP_BAD_GATEWAY = 502,
  HTTP_GATEWAY_TIMEOUT = 504,
};

typedef struct {
  int status;
  Buffer headers; // their lines, as they came
  Buffer body;    // of a refusal, only the start
  Buffer secrets; // that were sent, a line each: a server may repeat them, and we must not
} Response;

static inline bool response_is_success(const Response *response) {
  return response->status / 100 == 2;
}

void response_free(Response *response);
// The first header of that name, in any case. Its data is NULL if there is none.
Text response_header(const Response *response, const char *name);
// How long the server asks us to wait, by RateLimit or Retry-After. False if it doesn't say.
bool response_wait_seconds(const Response *response, uint64_t *seconds);

// Adds the service's cause and what to do about it, or nothing to have the body quoted.
typedef void Explainer(void *context, const Response *response, Buffer *out);

// "the server answered 403: CAUSE", with no secret in it. A 401 or a 403 is a denial, and a 404
// has ENOENT. The caller puts the path in front. `explain` may be NULL.
void response_to_error(const Response *response, Explainer *explain, void *context, Error *error);
