// AWS's Signature Version 4, for a request to S3 that has no body. Any thread may call it.
#pragma once

#include <time.h>

#include "base/arena.h"

typedef struct {
  const char *id, *secret;
  const char *session_token; // or NULL
} AccessKey;

typedef struct {
  const char *method;
  Text host;  // as the Host header gives it
  Text path;  // escaped
  Text query; // escaped and sorted, without the "?"
  const char *region;
  time_t time;
} SignedParts;

// The value of x-amz-content-sha256.
#define HASH_OF_NO_BODY "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// It covers Host, x-amz-content-sha256, x-amz-date and, with a session token, x-amz-security-token.
typedef struct {
  char date[sizeof "YYYYMMDDTHHMMSSZ"]; // for x-amz-date
  const char *authorization;
} Signature;

bool signature_make(const AccessKey *key, const SignedParts *parts, Arena *arena,
                    Signature *signature, Error *error);
