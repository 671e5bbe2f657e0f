// The rules of buckets that need no request, under the settings of the environment.
//
//   bucket_rules s3|gs BUCKET KEY          prints the URLs of the object and of its listing
//   bucket_rules s3|gs BUCKET KEY TIME HOST PATH QUERY     prints the Authorization of a GET
#include <stdio.h>
#include <stdlib.h>

#include "remote/bucket/address.h"

static bool print_urls(const Bucket *bucket, Text key, Arena *arena, Error *error) {
  const char *object = object_url(bucket, key, arena, error);
  const char *listing = listing_url(bucket, (ListingQuery){.prefix = key}, arena, error);
  return object && listing && printf("%s\n%s\n", object, listing) > 0;
}

static bool print_signature(const Bucket *bucket, char **words, Arena *arena, Error *error) {
  SignedParts parts = {.method = "GET",
                       .time = strtol(words[0], NULL, 10),
                       .host = text_of(words[1]),
                       .path = text_of(words[2]),
                       .query = text_of(words[3]),
                       .region = bucket->region.name};
  Signature signature;
  return signature_make(&bucket->settings.key, &parts, arena, &signature, error) &&
         puts(signature.authorization) > 0;
}

int main(int argc, char **argv) {
  if (argc != 4 && argc != 8) return 2;
  Arena arena = {0};
  Error error;
  Bucket bucket = {.name = text_of(argv[2])};
  Cloud cloud = strcmp(argv[1], "s3") ? CLOUD_GOOGLE : CLOUD_AWS;
  bool ok = bucket_settings_load(cloud, &arena, &bucket.settings, &error);
  bucket.region = bucket.settings.region;
  if (ok && argc == 4) ok = print_urls(&bucket, text_of(argv[3]), &arena, &error);
  if (ok && argc == 8) ok = print_signature(&bucket, argv + 4, &arena, &error);
  if (!ok) fprintf(stderr, "%s\n", error.message);
  arena_free(&arena);
  return !ok;
}
