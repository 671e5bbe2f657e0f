#include "remote/bucket/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bounds.h"
#include "base/buffer.h"
#include "io/path.h"
#include "remote/bucket/ini.h"

typedef struct {
  Text name;
  bool is_chosen; // by a variable, and not by default
  IniSection credentials, config;
} Profile;

static Text or_else(Text first, Text second) { return first.size ? first : second; }
static Text variable(const char *name) { return text_trim(text_of(getenv(name))); }

bool region_parse(Text name, CloudRegion *region) {
  if (name.size == 0 || name.size >= sizeof region->name) return false;
  for (size_t i = 0; i < name.size; i++) {
    char c = name.data[i];
    if (!is_letter(c) && !is_digit(c) && c != '-' && c != '_') return false;
  }
  *region = (CloudRegion){0};
  memcpy(region->name, name.data, name.size);
  return true;
}

static bool keep(Text value, Arena *arena, const char **kept, Error *error) {
  if (!value.size) return true;
  *kept = path_with(arena, value, "", error);
  return *kept;
}

// It will be part of a header, where a line's end would start another.
static bool keep_secret(Text value, const char *what, Arena *arena, const char **kept,
                        Error *error) {
  for (size_t i = 0; i < value.size; i++)
    if (value.data[i] < ' ' || value.data[i] > '~')
      return misuse(error, "%s holds a character that is not printable ASCII", what);
  return keep(value, arena, kept, error);
}

static bool keep_key(Text id, Text secret, Text token, const char *names, Arena *arena,
                     AccessKey *key, Error *error) {
  if (!id.size != !secret.size) return misuse(error, "only one of %s is set", names);
  if (!id.size) return true;
  return keep_secret(id, "the access key's ID", arena, &key->id, error) &&
         keep(secret, arena, &key->secret, error) &&
         keep_secret(token, "the session token", arena, &key->session_token, error);
}

// The message doesn't show it, as it may hold a password.
static bool keep_endpoint(Text url, const char *what, Arena *arena, BucketSettings *settings,
                          Error *error) {
  if (!url.size) return true;
  while (text_drop(&url, "/")) continue;
  Text rest = url;
  bool is_plain = text_take(&rest, "https://") || text_take(&rest, "http://");
  for (size_t i = 0; is_plain && i < rest.size; i++)
    is_plain = rest.data[i] > ' ' && rest.data[i] <= '~' && !strchr("@?#\\", rest.data[i]);
  if (!is_plain || text_starts(rest, "/"))
    return misuse(error, "%s must be like https://host or http://host:port", what);
  return keep(url, arena, &settings->endpoint, error);
}

static bool read_whole(FILE *stream, const char *path, Buffer *out, Error *error) {
  char part[4096];
  for (size_t size = sizeof part; size == sizeof part;) {
    size = fread(part, 1, sizeof part, stream);
    buffer_add(out, part, size);
    if (out->size > MAX_SETTINGS_BYTES)
      return fail(error, FAULT_LIMIT, "%s: it has more than %" PRIu64 " bytes", path,
                  MAX_SETTINGS_BYTES);
  }
  if (ferror(stream)) return fail_errno(error, errno, "read it", path);
  return buffer_ok(out, error);
}

// A file that is absent has no settings. Nor has one that we may not read, as under another's HOME.
static bool read_ini(const char *moved_by, const char *usual, Arena *arena, Text *file,
                     Error *error) {
  const char *path = path_clean(arena, or_else(variable(moved_by), text_of(usual)), error);
  if (!path) return false;
  *file = TEXT("");
  FILE *stream = fopen(path, "rbe");
  if (!stream && (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) return true;
  if (!stream) return fail_errno(error, errno, "open it", path);
  Buffer bytes = {0};
  bool ok = read_whole(stream, path, &bytes, error);
  ok = ok && arena_text(arena, buffer_text(&bytes), file, error);
  buffer_free(&bytes);
  fclose(stream);
  return ok;
}

static bool load_profile(Arena *arena, Profile *profile, Error *error) {
  Text chosen = or_else(variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"));
  Text name = or_else(chosen, TEXT("default"));
  *profile = (Profile){name, chosen.size > 0, {.name = name}, {.kind = "profile", .name = name}};
  if (!read_ini("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", arena,
                &profile->credentials.file, error) ||
      !read_ini("AWS_CONFIG_FILE", "~/.aws/config", arena, &profile->config.file, error))
    return false;
  if (text_is(name, "default") && !ini_has_section(profile->config)) profile->config.kind = NULL;
  bool exists = ini_has_section(profile->credentials) || ini_has_section(profile->config);
  if (exists || !profile->is_chosen) return true;
  return misuse(error,
                "AWS_PROFILE names '%s', which is in neither AWS's credentials nor its config",
                shown(name).text);
}

static Text profile_value(const Profile *profile, const char *key) {
  return or_else(ini_value(profile->credentials, NULL, key), ini_value(profile->config, NULL, key));
}

// What AWS's tools would use in place of any keys that it has; NULL if nothing.
static const char *needed_by(const Profile *profile) {
  if (profile_value(profile, "role_arn").size) return "a role";
  if (profile_value(profile, "sso_session").size || profile_value(profile, "sso_start_url").size)
    return "SSO";
  if (ini_value(profile->credentials, NULL, "aws_access_key_id").size) return NULL;
  return profile_value(profile, "credential_process").size ? "a program" : NULL;
}

// A default profile that we can't use must not stand in the way of public data.
static bool load_profile_key(const Profile *profile, Arena *arena, BucketSettings *settings,
                             Error *error) {
  const char *need = needed_by(profile);
  if (need) {
    settings->unusable_profile = arena_printf(
        arena, error,
        "the AWS profile '%s' needs %s for its credentials, which is not supported. Put them in "
        "the environment first: eval \"$(aws configure export-credentials --format env)\"",
        shown(profile->name).text, need);
    if (!settings->unusable_profile) return false;
    return !profile->is_chosen || misuse(error, "%s", settings->unusable_profile);
  }
  IniSection section = profile->credentials;
  if (!ini_value(section, NULL, "aws_access_key_id").size) section = profile->config;
  return keep_key(ini_value(section, NULL, "aws_access_key_id"),
                  ini_value(section, NULL, "aws_secret_access_key"),
                  ini_value(section, NULL, "aws_session_token"),
                  "the profile's aws_access_key_id and aws_secret_access_key", arena,
                  &settings->key, error);
}

static Text s3_endpoint(const Profile *profile) {
  IniSection services = {profile->config.file, "services", profile_value(profile, "services")};
  Text of_variables = or_else(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"));
  Text of_profile =
      or_else(ini_value(services, "s3", "endpoint_url"), profile_value(profile, "endpoint_url"));
  return or_else(of_variables, of_profile);
}

static bool load_s3(Arena *arena, BucketSettings *settings, Error *error) {
  Profile profile;
  if (!load_profile(arena, &profile, error)) return false;
  if (!keep_key(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                variable("AWS_SESSION_TOKEN"), "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", arena,
                &settings->key, error))
    return false;
  if (!settings->key.id && !load_profile_key(&profile, arena, settings, error)) return false;
  Text region = or_else(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"));
  region = or_else(region, profile_value(&profile, "region"));
  if (!region_parse(or_else(region, TEXT("us-east-1")), &settings->region))
    return misuse(error, "'%s' is not the name of a region, such as eu-west-1", shown(region).text);
  Text ca_bundle = or_else(variable("AWS_CA_BUNDLE"), profile_value(&profile, "ca_bundle"));
  return keep(ca_bundle, arena, &settings->ca_bundle, error) &&
         keep_endpoint(s3_endpoint(&profile), "AWS_ENDPOINT_URL, or the profile's endpoint_url,",
                       arena, settings, error);
}

static bool load_gcs(Arena *arena, BucketSettings *settings, Error *error) {
  settings->region = (CloudRegion){"auto"};
  Text endpoint = variable("STORAGE_EMULATOR_HOST");
  // Google's clients take a bare "host:port" too.
  if (endpoint.size && !text_contains(endpoint, "://")) {
    endpoint =
        text_of(arena_printf(arena, error, "http://%.*s", (int)endpoint.size, endpoint.data));
    if (!endpoint.data) return false;
  }
  if (!keep_endpoint(endpoint, "STORAGE_EMULATOR_HOST", arena, settings, error)) return false;
  if (!keep_key(variable("TENSORS_GCS_ACCESS_KEY_ID"), variable("TENSORS_GCS_SECRET_ACCESS_KEY"),
                TEXT(""), "TENSORS_GCS_ACCESS_KEY_ID and TENSORS_GCS_SECRET_ACCESS_KEY", arena,
                &settings->key, error))
    return false;
  if (settings->key.id) return true;
  return keep_secret(variable("CLOUDSDK_AUTH_ACCESS_TOKEN"), "CLOUDSDK_AUTH_ACCESS_TOKEN", arena,
                     &settings->bearer_token, error);
}

bool bucket_settings_load(Cloud cloud, Arena *arena, BucketSettings *settings, Error *error) {
  *settings = (BucketSettings){.cloud = cloud};
  if (cloud == CLOUD_AWS) return load_s3(arena, settings, error);
  return load_gcs(arena, settings, error);
}

bool bucket_settings_move(BucketSettings *settings, Arena *arena, Error *error) {
  const char **strings[] = {
      &settings->endpoint,        &settings->ca_bundle,         &settings->key.id,
      &settings->key.secret,      &settings->key.session_token, &settings->bearer_token,
      &settings->unusable_profile};
  for (size_t i = 0; i < COUNT(strings); i++)
    if (!keep(text_of(*strings[i]), arena, strings[i], error)) return false;
  return true;
}
