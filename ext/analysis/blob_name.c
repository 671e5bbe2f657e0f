#include "analysis/blob_name.h"

// The older calls allocate nothing and leave nothing loaded, so the extension can be unloaded.
#define OPENSSL_API_COMPAT 0x10100000L
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/bounds.h"

enum { HASH_DIGITS = 2 * SHA256_DIGEST_LENGTH };

static bool is_named_by_hash(Text path) {
  Text name = path_base(path);
  if (name.size != HASH_DIGITS || !text_is(path_base(path_folder(path)), "blobs")) return false;
  for (size_t i = 0; i < name.size; i++)
    if (hex_value(name.data[i]) < 0) return false;
  return true;
}

static bool hash_file(File *file, char hex[HASH_DIGITS], Error *error) {
  enum { STEP_BYTES = MIB };
  void *bytes = allocate(STEP_BYTES, error);
  if (!bytes) return false;
  SHA256_CTX state;
  SHA256_Init(&state);
  file_expect(file, 0, file->size);
  bool ok = true;
  for (uint64_t offset = 0; ok && offset < file->size; offset += STEP_BYTES) {
    size_t size = min_u64(STEP_BYTES, file->size - offset);
    ok = workers_proceed(file->storage->workers, error) &&
         file_read(file, offset, size, bytes, error);
    if (ok) SHA256_Update(&state, bytes, size);
  }
  free(bytes);
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256_Final(digest, &state);
  hex_write(digest, sizeof digest, hex);
  return ok && file_unchanged(file, error);
}

bool check_blob_name(Snapshot *snapshot, File *file, Error *error) {
  if (!file->store || !file_is_regular(file)) return true;
  const char *resolved = snapshot_resolve(snapshot, file->path, error);
  // A file can be read from a working folder whose parents may not be searched.
  if (!resolved) return error_is_denial(error);
  if (!is_named_by_hash(text_of(resolved))) return true;
  char hex[HASH_DIGITS];
  if (!hash_file(file, hex, error)) return false;
  Text expected = path_base(text_of(resolved));
  if (text_equal_folded((Text){hex, sizeof hex}, expected)) return true;
  return fail(error, FAULT_CHECKSUM, "%s: its SHA-256 is %.*s, but its blob is named %s",
              file->path, (int)sizeof hex, hex, expected.data);
}
