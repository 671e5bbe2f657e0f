#include "read/hash.h"

#include <xxhash.h>

#include "read/content.h"

typedef struct {
  XXH3_state_t state;
  char hex[2 * sizeof(XXH128_hash_t) + 1];
} Hash;

static void spell(XXH128_hash_t value, char *hex) {
  XXH128_canonical_t bytes;
  XXH128_canonicalFromHash(&bytes, value);
  hex_write(bytes.digest, sizeof bytes.digest, hex);
  hex[2 * sizeof bytes.digest] = '\0';
}

static bool add_chunk(void *result, const Chunk *chunk, Error *error) {
  (void)error;
  Hash *hash = result;
  const Tensor *tensor = chunk->job->tensors[0];
  if (chunk->first == 0) XXH3_128bits_reset(&hash->state);
  XXH3_128bits_update(&hash->state, chunk->elements[0], dtype_bytes(tensor->dtype, chunk->count));
  if (chunk->first + chunk->count == tensor->elements)
    spell(XXH3_128bits_digest(&hash->state), hash->hex);
  return true;
}

const Reducer hash_reducer = {sizeof(Hash), add_chunk, .turns = TURNS_IN_JOB};

bool hash_reducer_takes(const Tensor *tensor) {
  return tensor_has_values(tensor) && tensor->dtype->kind != KIND_STRING;
}

const char *hash_result_hex(const void *result) { return ((const Hash *)result)->hex; }

static bool add_bytes(void *state, const void *bytes, size_t size, Error *error) {
  (void)error;
  XXH3_128bits_update(state, bytes, size);
  return true;
}

static bool compute(Tensor *tensor, Hash *hash, Error *error) {
  if (hash_reducer_takes(tensor))
    return job_run(&(Job){&hash_reducer, {tensor}, .result = hash}, error);
  XXH3_INITSTATE(&hash->state);
  XXH3_128bits_reset(&hash->state);
  bool ok = tensor_has_values(tensor)
                ? tensor_stream(tensor, add_bytes, &hash->state, error)
                : tensor_stream_stored(tensor, add_bytes, &hash->state, error);
  spell(XXH3_128bits_digest(&hash->state), hash->hex);
  return ok;
}

bool tensor_hash(Tensor *tensor, const char **hex, Error *error) {
  if (!tensor->hash) {
    Hash hash;
    if (!compute(tensor, &hash, error)) return false;
    tensor->hash = arena_copy(&tensor->owner->arena, hash.hex, sizeof hash.hex, error);
  }
  *hex = tensor->hash;
  return tensor->hash;
}

bool compare_hashes(Tensor *a, Tensor *b, bool *are_equal, Error *error) {
  const char *hash_a, *hash_b;
  if (!tensor_hash(a, &hash_a, error) || !tensor_hash(b, &hash_b, error)) return false;
  *are_equal = strcmp(hash_a, hash_b) == 0;
  return true;
}

bool tensor_likeness(Tensor *tensor, Text name, Arena *arena, Text *likeness, Error *error) {
  const char *hash;
  if (!tensor_hash(tensor, &hash, error)) return false;
  *likeness = text_of(
      arena_printf(arena, error, "%s %s %s", hash, shape_shown(tensor->shape).text, name.data));
  return likeness->data;
}
