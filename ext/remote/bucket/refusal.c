#include "remote/bucket/refusal.h"

#include "remote/bucket/xml.h"

typedef struct {
  Arena *arena;
  Refusal *refusal;
} RefusalReader;

// The other elements may repeat the request, with its secrets.
static bool read_element(void *context, Text path, Text text, Error *error) {
  RefusalReader *reader = context;
  Text *part = NULL;
  if (text_is(path, "/Error/Code")) part = &reader->refusal->code;
  if (text_is(path, "/Error/Message")) part = &reader->refusal->message;
  if (text_is(path, "/Error/Region")) region_parse(text_trim(text), &reader->refusal->region);
  return !part || arena_text(reader->arena, text_trim(text), part, error);
}

bool refusal_parse(const Response *response, Arena *arena, Refusal *refusal, Error *error) {
  *refusal = (Refusal){.code = TEXT(""), .message = TEXT("")};
  // Only the start of a long body is kept, so what comes before a fault in it counts.
  RefusalReader reader = {arena, refusal};
  bool is_sound = xml_visit(buffer_text(&response->body), read_element, &reader, error);
  if (!is_sound && error->fault == FAULT_MEMORY) return false;
  region_parse(response_header(response, "x-amz-bucket-region"), &refusal->region);
  return true;
}

static const char *advice_on_credentials(const BucketSettings *settings) {
  if (settings->unusable_profile) return settings->unusable_profile;
  if (settings->bearer_token)
    return "check that CLOUDSDK_AUTH_ACCESS_TOKEN has not expired, and that its account may read "
           "and list the bucket";
  if (settings->cloud == CLOUD_GOOGLE && settings->key.id)
    return "check TENSORS_GCS_ACCESS_KEY_ID and TENSORS_GCS_SECRET_ACCESS_KEY, and that their "
           "account may read and list the bucket";
  if (settings->cloud == CLOUD_GOOGLE)
    return "no credentials were sent. Set them with: export "
           "CLOUDSDK_AUTH_ACCESS_TOKEN=$(gcloud auth print-access-token)";
  if (settings->key.id)
    return "check that the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in the "
           "AWS profile, are current and have s3:GetObject and s3:ListBucket";
  return "no credentials were sent. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
         "AWS_PROFILE; a machine's own role is not used";
}

static const char *advice_on(const Refusal *refusal, int status, const BucketSettings *settings) {
  static const struct {
    const char *code, *advice;
  } by_code[] = {
      {"NoSuchBucket", "check the bucket's name"},
      {"RequestTimeTooSkewed", "set this machine's clock"},
      {"InvalidObjectState", "restore the object from its archive first"},
      {"ExpiredToken", "renew the credentials"},
      {"SlowDown", "try again later"},
  };
  for (size_t i = 0; i < COUNT(by_code); i++)
    if (text_is(refusal->code, by_code[i].code)) return by_code[i].advice;
  if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
    return advice_on_credentials(settings);
  bool is_elsewhere = status / 100 == 3 || text_is(refusal->code, "AuthorizationHeaderMalformed");
  if (is_elsewhere && settings->cloud == CLOUD_AWS) return "check AWS_REGION and AWS_ENDPOINT_URL";
  return NULL;
}

void refusal_explain(const Refusal *refusal, int status, const BucketSettings *settings,
                     Buffer *out) {
  Text message = refusal->message;
  text_drop(&message, ".");
  buffer_add_text(out, refusal->code);
  if (refusal->code.size && message.size) buffer_add_text(out, TEXT(": "));
  buffer_add_text(out, message);
  const char *advice = advice_on(refusal, status, settings);
  if (advice) buffer_printf(out, "%s%s", refusal->code.size + message.size ? "; " : "", advice);
}
