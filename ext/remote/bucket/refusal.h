// What S3 or GCS says when it refuses a request, and what a user can do about it.
#pragma once

#include "remote/bucket/settings.h"
#include "remote/response.h"

// Each part is empty if the answer lacks it. They live in the arena.
typedef struct {
  Text code, message;
  CloudRegion region; // the bucket's, if that is a plain name
} Refusal;

// A body that isn't an <Error> says nothing. It fails only for lack of memory.
bool refusal_parse(const Response *response, Arena *arena, Refusal *refusal, Error *error);
// Adds "Code: its message. What to do".
void refusal_explain(const Refusal *refusal, int status, const BucketSettings *settings,
                     Buffer *out);
