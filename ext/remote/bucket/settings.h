// How to reach S3 or GCS, from the variables and files that their own tools read.
// No program is run for them, and no service is asked.
#pragma once

#include "remote/bucket/signature.h"

typedef enum { CLOUD_AWS, CLOUD_GOOGLE } Cloud;

// Its name is fit to be put into a host's name and a signature.
typedef struct {
  char name[64];
} CloudRegion;

// False, with nothing changed, unless the name is a plain one.
bool region_parse(Text name, CloudRegion *region);

// Strings are NULL where nothing is set.
typedef struct {
  Cloud cloud;
  const char *endpoint; // the user's own, with a scheme and no slash at its end
  CloudRegion region;   // to try first
  const char *ca_bundle;
  AccessKey key;
  const char *bearer_token;
  // Why requests go unsigned though there is a default profile, and what to do about it.
  const char *unusable_profile;
} BucketSettings;

bool bucket_settings_load(Cloud cloud, Arena *arena, BucketSettings *settings, Error *error);
// Gives the settings copies of their strings, in the arena.
bool bucket_settings_move(BucketSettings *settings, Arena *arena, Error *error);
