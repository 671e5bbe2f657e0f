#include "remote/hub_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bounds.h"
#include "io/path.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"

enum { MAX_TOKEN_BYTES = 8 * KIB, MAX_CAUSE_BYTES = 400 };

// Empty if it is not set.
static Text variable(const char *name) { return text_trim(text_of(getenv(name))); }

static bool is_switched_on(const char *name) {
  static const char *const words[] = {"1", "on", "yes", "true"};
  for (size_t i = 0; i < COUNT(words); i++)
    if (text_equal_folded(variable(name), text_of(words[i]))) return true;
  return false;
}

static const char *read_endpoint(Arena *arena, Error *error) {
  Text given = variable("HF_ENDPOINT");
  if (given.size == 0) return DEFAULT_ENDPOINT;
  TypedUrl parts = url_take_apart(given);
  if (is_web_url(given) && parts.host.size && !parts.query.data)
    return path_clean(arena, given, error);
  misuse(error, "HF_ENDPOINT must be a URL such as " DEFAULT_ENDPOINT);
  return NULL;
}

static const char *token_path(Arena *arena, Error *error) {
  static const struct {
    const char *variable, *ending;
  } places[] = {
      {"HF_TOKEN_PATH", ""}, {"HF_HOME", "/token"}, {"XDG_CACHE_HOME", "/huggingface/token"}};
  const char *path = "~/.cache/huggingface/token";
  for (size_t i = 0; i < COUNT(places); i++) {
    Text start = variable(places[i].variable);
    if (start.size == 0) continue;
    path = path_with(arena, start, places[i].ending, error);
    break;
  }
  return path ? path_clean(arena, text_of(path), error) : NULL;
}

// It is a setting and no source, so `tensors_restrict` has no say in it.
static bool read_token_file(const char *path, Arena *arena, Text *token, Error *error) {
  int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0)
    return errno == ENOENT || errno == ENOTDIR ||
           fail(error, FAULT_UNREADABLE, "cannot read the token in %s: %s", path, strerror(errno));
  char bytes[MAX_TOKEN_BYTES];
  ssize_t size = read(descriptor, bytes, sizeof bytes);
  close(descriptor);
  if (size < 0 || size == sizeof bytes)
    return fail(error, FAULT_UNREADABLE, "%s is not a file that holds a token", path);
  Text content = text_trim(text_without_bom((Text){bytes, (size_t)size}));
  return content.size == 0 || arena_text(arena, content, token, error);
}

static bool read_token(HubSettings *settings, Arena *arena, Error *error) {
  static const char *const variables[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
  for (size_t i = 0; i < COUNT(variables); i++) {
    Text token = variable(variables[i]);
    settings->token_origin = variables[i];
    if (token.size) return arena_text(arena, token, &settings->token, error);
  }
  settings->token_origin = token_path(arena, error);
  return settings->token_origin &&
         read_token_file(settings->token_origin, arena, &settings->token, error);
}

HubSettings *hub_settings_read(Arena *arena, Error *error) {
  if (is_switched_on("HF_HUB_OFFLINE")) {
    misuse(error, "HF_HUB_OFFLINE is set, so the Hub is not asked. Unset it, or give the path of "
                  "the model's folder in the Hub's cache");
    return NULL;
  }
  HubSettings *settings = NEW(arena, HubSettings, 1, error);
  if (!settings) return NULL;
  settings->endpoint = read_endpoint(arena, error);
  if (!settings->endpoint) return NULL;
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return settings;
  return read_token(settings, arena, error) ? settings : NULL;
}

HubSettings *hub_settings_copy(const HubSettings *settings, Arena *arena, Error *error) {
  HubSettings *copy = NEW(arena, HubSettings, 1, error);
  if (!copy) return NULL;
  copy->endpoint = path_with(arena, text_of(settings->endpoint), "", error);
  if (!copy->endpoint) return NULL;
  if (!settings->token_origin) return copy;
  copy->token_origin = path_with(arena, text_of(settings->token_origin), "", error);
  if (!copy->token_origin) return NULL;
  bool ok = !settings->token.data || arena_text(arena, settings->token, &copy->token, error);
  return ok ? copy : NULL;
}

static bool add_token(void *context, Hop *hop, Error *error) {
  const HubSettings *settings = context;
  if (!settings->token.data) return true;
  Buffer value = {0};
  buffer_add_text(&value, TEXT("Bearer "));
  buffer_add_text(&value, settings->token);
  bool ok =
      buffer_ok(&value, error) && hop_add_secret(hop, "Authorization", buffer_text(&value), error);
  buffer_free(&value);
  return ok || fail_within(error, "the token in %s", settings->token_origin);
}

static void advise_on_token(const HubSettings *settings, Buffer *out) {
  if (settings->token.data)
    buffer_printf(out, "check that the token in %s is valid and may read it",
                  settings->token_origin);
  else if (settings->token_origin)
    buffer_printf(out, "set HF_TOKEN to a token that may read it, or run `hf auth login`");
  else
    buffer_printf(out, "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, so that your token is sent");
}

static void advise(const HubSettings *settings, int status, Text code, Buffer *out) {
  if (text_is(code, "GatedRepo")) {
    buffer_printf(out, ". This repository is gated: ask for access on its page, and ");
    advise_on_token(settings, out);
  } else if (text_is(code, "RevisionNotFound")) {
    buffer_printf(out, ". The repository has no such branch, tag or commit; write a slash in its "
                       "name as %%2F");
  } else if (text_is(code, "RepoNotFound") || status == HTTP_UNAUTHORIZED) {
    buffer_printf(out, ". There is no such repository, or it is private. Check its name (a data "
                       "set's starts with hf://datasets/), or ");
    advise_on_token(settings, out);
  } else if (status == HTTP_TOO_MANY_REQUESTS && !settings->token.data) {
    buffer_printf(out, ". The Hub allows more requests with a token: set HF_TOKEN");
  }
}

static void explain(void *context, const Response *response, Buffer *out) {
  Text code = response_header(response, "X-Error-Code");
  Text message = response_header(response, "X-Error-Message");
  bool is_about_token =
      response->status == HTTP_UNAUTHORIZED || response->status == HTTP_TOO_MANY_REQUESTS;
  if (!code.size && !message.size && !is_about_token) return;
  Text cause = message.size ? message : code;
  text_drop(&cause, ".");
  buffer_add_text(out, cause.size ? text_head(cause, min_u64(cause.size, MAX_CAUSE_BYTES))
                                  : TEXT("refused"));
  advise(context, response->status, code, out);
}

Service hub_service(HubSettings *settings) {
  return (Service){.add_headers = add_token, .explain = explain, .context = settings};
}
