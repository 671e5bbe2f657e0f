#include "remote/bucket/signature.h"

// The older calls allocate nothing and load no providers, whereas HMAC() does both.
#define OPENSSL_API_COMPAT 0x10100000L
#include <openssl/sha.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

enum { DAY_DIGITS = sizeof "YYYYMMDD" - 1 };

typedef struct {
  unsigned char bytes[SHA256_DIGEST_LENGTH];
} Digest;

typedef struct {
  char text[2 * SHA256_DIGEST_LENGTH + 1];
} Hex;

static Text digest_text(const Digest *digest) {
  return (Text){(const char *)digest->bytes, sizeof digest->bytes};
}

static Hex hex_of(Digest digest) {
  Hex hex = {0};
  hex_write(digest.bytes, sizeof digest.bytes, hex.text);
  return hex;
}

static Digest hash(Text first, Text second) {
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, first.data, first.size);
  SHA256_Update(&state, second.data, second.size);
  Digest digest;
  SHA256_Final(digest.bytes, &state);
  return digest;
}

static Digest hash_after_key(Text key, char pad, Text message) {
  char block[SHA256_CBLOCK];
  memset(block, pad, sizeof block);
  for (size_t i = 0; i < key.size; i++) block[i] = (char)(key.data[i] ^ pad);
  return hash((Text){block, sizeof block}, message);
}

// RFC 2104.
static Digest hmac(Text key, Text message) {
  enum { INNER_PAD = 0x36, OUTER_PAD = 0x5c };
  Digest shortened = hash(key, TEXT(""));
  if (key.size > SHA256_CBLOCK) key = digest_text(&shortened);
  Digest inner = hash_after_key(key, INNER_PAD, message);
  return hash_after_key(key, OUTER_PAD, digest_text(&inner));
}

static const char *signed_names(const AccessKey *key) {
  return key->session_token ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
                            : "host;x-amz-content-sha256;x-amz-date";
}

static const char *canonical_request(const AccessKey *key, const SignedParts *parts,
                                     const char *moment, Arena *arena, Error *error) {
  const char *token_line = "";
  if (key->session_token)
    token_line = arena_printf(arena, error, "x-amz-security-token:%s\n", key->session_token);
  if (!token_line) return NULL;
  return arena_printf(arena, error,
                      "%s\n%.*s\n%.*s\n"
                      "host:%.*s\nx-amz-content-sha256:" HASH_OF_NO_BODY "\nx-amz-date:%s\n%s\n"
                      "%s\n" HASH_OF_NO_BODY,
                      parts->method, (int)parts->path.size, parts->path.data,
                      (int)parts->query.size, parts->query.data, (int)parts->host.size,
                      parts->host.data, moment, token_line, signed_names(key));
}

static const char *authorization(const AccessKey *key, const SignedParts *parts, const char *moment,
                                 Arena *arena, Error *error) {
  const char *request = canonical_request(key, parts, moment, arena, error);
  if (!request) return NULL;
  const char *scope =
      arena_printf(arena, error, "%.*s/%s/s3/aws4_request", DAY_DIGITS, moment, parts->region);
  if (!scope) return NULL;
  Hex request_hash = hex_of(hash(text_of(request), TEXT("")));
  const char *statement =
      arena_printf(arena, error, ALGORITHM "\n%s\n%s\n%s", moment, scope, request_hash.text);
  const char *secret = arena_printf(arena, error, "AWS4%s", key->secret);
  if (!statement || !secret) return NULL;

  Digest digest = hmac(text_of(secret), (Text){moment, DAY_DIGITS});
  const char *const steps[] = {parts->region, "s3", "aws4_request", statement};
  for (size_t i = 0; i < COUNT(steps); i++) digest = hmac(digest_text(&digest), text_of(steps[i]));
  Hex signature = hex_of(digest);
  return arena_printf(arena, error, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                      key->id, scope, signed_names(key), signature.text);
}

bool signature_make(const AccessKey *key, const SignedParts *parts, Arena *arena,
                    Signature *signature, Error *error) {
  struct tm fields;
  if (!gmtime_r(&parts->time, &fields) ||
      !strftime(signature->date, sizeof signature->date, "%Y%m%dT%H%M%SZ", &fields))
    return misuse(error, "this machine's clock gives no date to sign a request with");
  signature->authorization = authorization(key, parts, signature->date, arena, error);
  return signature->authorization;
}
