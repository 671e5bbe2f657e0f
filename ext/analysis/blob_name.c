#include "analysis/blob_name.h"

// The older calls allocate nothing and leave nothing loaded, so the extension can be unloaded.
#define OPENSSL_API_COMPAT 0x10100000L
#include <openssl/sha.h>

enum { HASH_DIGITS = 2 * SHA256_DIGEST_LENGTH };

typedef struct Blob {
  Sweep sweep;
  SHA256_CTX state;
  char name[HASH_DIGITS + 1];
} Blob;

static bool is_named_by_hash(Text path) {
  Text name = path_base(path);
  if (name.size != HASH_DIGITS || !text_is(path_base(path_folder(path)), "blobs")) return false;
  for (size_t i = 0; i < name.size; i++)
    if (hex_value(name.data[i]) < 0) return false;
  return true;
}

static void add_to_hash(void *state, const void *bytes, size_t size) {
  SHA256_Update(state, bytes, size);
}

bool blobs_watch(Blobs *blobs, Snapshot *snapshot, File *file, Error *error) {
  if (!file->store || !file_is_regular(file)) return true;
  const char *resolved = snapshot_resolve(snapshot, file->path, error);
  // A file can be read from a working folder whose parents may not be searched.
  if (!resolved) return error_is_denial(error);
  if (!is_named_by_hash(text_of(resolved))) return true;

  if (!blobs->window) blobs->window = window_new(error);
  if (!blobs->window) return false;
  Blob *blob = NEW(&blobs->arena, Blob, 1, error);
  if (!blob || !APPEND(&blobs->arena, blobs->list, blob, error)) return false;
  memcpy(blob->name, path_base(text_of(resolved)).data, HASH_DIGITS);
  SHA256_Init(&blob->state);
  sweep_start(&blob->sweep, file, blobs->window, add_to_hash, &blob->state);
  return true;
}

static bool verify(Blob *blob, Error *error) {
  if (!sweep_finish(&blob->sweep, error)) return false;
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256_Final(digest, &blob->state);
  char hex[HASH_DIGITS];
  hex_write(digest, sizeof digest, hex);
  if (text_equal_folded((Text){hex, sizeof hex}, text_of(blob->name))) return true;
  return fail(error, FAULT_CHECKSUM, "%s: its SHA-256 is %.*s, but its blob is named %s",
              blob->sweep.file->path, (int)sizeof hex, hex, blob->name);
}

bool blobs_verify(Blobs *blobs, Arena *arena, Problems *problems, Error *error) {
  for (size_t i = 0; i < blobs->list.count; i++) {
    if (verify(blobs->list.items[i], error)) continue;
    if (!problems_add(problems, arena, (Text){0}, error)) return false;
  }
  return true;
}

void blobs_free(Blobs *blobs) {
  for (size_t i = 0; i < blobs->list.count; i++) sweep_stop(&blobs->list.items[i]->sweep);
  window_free(blobs->window);
  arena_free(&blobs->arena);
  *blobs = (Blobs){0};
}
