#include "remote/response.h"

#include <errno.h>

enum { QUOTED_BYTES = 200, CAUSE_BYTES = 1000 };

void response_free(Response *response) {
  buffer_free(&response->headers);
  buffer_free(&response->body);
  buffer_free(&response->secrets);
  *response = (Response){0};
}

// Takes the text up to `mark` off the start, and the mark too.
static Text take_part(Text *text, char mark) {
  const char *end = memchr(text->data, mark, text->size);
  Text part = end ? text_head(*text, (size_t)(end - text->data)) : *text;
  *text = text_from(*text, part.size + (end != NULL));
  return part;
}

Text response_header(const Response *response, const char *name) {
  for (Text lines = buffer_text(&response->headers); lines.size;) {
    Text line = take_part(&lines, '\n');
    if (text_equal_folded(take_part(&line, ':'), text_of(name))) return text_trim(line);
  }
  return (Text){0};
}

// RateLimit: "resolvers";r=0;t=SECONDS. It comes with other answers too, while `r` are left.
static bool find_reset_seconds(const Response *response, uint64_t *seconds) {
  Text limit = response_header(response, "RateLimit");
  while (response->status == HTTP_TOO_MANY_REQUESTS && limit.size) {
    Text part = text_trim(take_part(&limit, ';'));
    if (text_take(&part, "t=")) return text_take_number(&part, seconds);
  }
  return false;
}

bool response_wait_seconds(const Response *response, uint64_t *seconds) {
  Text after = response_header(response, "Retry-After");
  return find_reset_seconds(response, seconds) || (after.size && text_take_number(&after, seconds));
}

// What follows `start`, up to `end`. Its data is NULL if there is no such thing.
static Text text_between(Text text, const char *start, char end) {
  const char *found = memmem(text.data, text.size, start, strlen(start));
  if (!found) return (Text){0};
  text = text_from(text, (size_t)(found - text.data) + strlen(start));
  return take_part(&text, end);
}

// The Hub's message, a bucket's code, a page's title, or else the first line.
static Text stated_cause(const Response *response) {
  Text body = text_trim(buffer_text(&response->body));
  Text cause = response_header(response, "X-Error-Message");
  if (!cause.size) cause = text_between(body, "<Code>", '<');
  if (!cause.size) cause = text_between(body, "<title>", '<');
  if (!cause.size && !text_starts(body, "<")) cause = take_part(&body, '\n');
  return cause;
}

// How many bytes at the start of the text must not be shown: a secret, or a URL's query.
static size_t secret_size(Text text, Text secrets) {
  while (secrets.size) {
    Text secret = take_part(&secrets, '\n');
    bool fits = secret.size && secret.size <= text.size;
    if (fits && text_equal(text_head(text, secret.size), secret)) return secret.size;
  }
  size_t size = 0;
  if (text.data[0] == '?')
    while (size < text.size && !is_space(text.data[size])) size++;
  return memchr(text.data, '=', size) ? size : 0;
}

static void add_without_secrets(Buffer *out, Text text, Text secrets, size_t most) {
  while (text.size && out->size < most) {
    size_t hidden = secret_size(text, secrets);
    buffer_add_text(out, hidden ? TEXT("...") : text_head(text, 1));
    text = text_from(text, max_u64(hidden, 1));
  }
}

void response_to_error(const Response *response, Explainer *explain, void *context, Error *error) {
  Buffer words = {0}, cause = {0};
  Text secrets = buffer_text(&response->secrets);
  if (explain) explain(context, response, &words);
  if (words.size)
    add_without_secrets(&cause, buffer_text(&words), secrets, CAUSE_BYTES);
  else
    add_without_secrets(&cause, stated_cause(response), secrets, QUOTED_BYTES);
  if (buffer_ok(&words, error) && buffer_ok(&cause, error)) {
    char printable[CAUSE_BYTES];
    text_escape(text_trim(buffer_text(&cause)), printable, sizeof printable);
    int status = response->status;
    error_set(error, FAULT_UNREADABLE, "the server answered %d%s%s", status,
              printable[0] ? ": " : "", printable);
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN) error->system_error = EACCES;
    if (status == HTTP_NOT_FOUND) error->system_error = ENOENT;
  }
  buffer_free(&words);
  buffer_free(&cause);
}
