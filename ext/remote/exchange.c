#include "remote/exchange.h"

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/bounds.h"
#include "remote/url.h"

enum {
  SECOND_MS = 1000,
  FIRST_PAUSE_MS = 200,
  RETRIES_OF_NO_SERVER = 2,
  MOST_EXPIRIES = 2,
  REAL_PROGRESS_BYTES = 16 * KIB,
};

#define EXCHANGE_OF(pointer, field) ((Exchange *)((char *)(pointer)-offsetof(Exchange, field)))

static bool replace_url(char **place, const char *url, Error *error) {
  char *copy = strdup(url);
  if (!copy) return fail_memory(error);
  free(*place);
  *place = copy;
  return true;
}

static bool open_answer(Exchange *exchange) {
  if (exchange->is_open || !exchange->receiver->open) return true;
  exchange->is_open = true;
  return exchange->receiver->open(exchange, &exchange->wire.error);
}

static bool take(Wire *wire, Text bytes) {
  Exchange *exchange = EXCHANGE_OF(wire, wire);
  return open_answer(exchange) && exchange->receiver->take(exchange, bytes, &wire->error);
}

static bool choose_first_hop(Exchange *exchange) {
  const Shortcut *shortcut = exchange->n_expiries < MOST_EXPIRIES ? exchange->shortcut : NULL;
  exchange->n_redirects = 0;
  exchange->is_resolving = shortcut && !shortcut->is_known;
  exchange->is_on_shortcut = shortcut && shortcut->url;
  exchange->wire.is_led = exchange->is_on_shortcut && shortcut->is_led;
  const char *url = exchange->is_on_shortcut ? shortcut->url : exchange->request.url;
  return replace_url(&exchange->url, url, &exchange->wire.error);
}

static bool add_headers(Exchange *exchange, Hop *hop, Error *error) {
  const Service *service = &exchange->request.service;
  bool is_home = url_same_origin(hop->url, exchange->request.url);
  if (is_home && service->add_headers && !service->add_headers(service->context, hop, error))
    return false;
  // A signed URL may be good only for the range that was named in asking for it.
  if (exchange->is_resolving || !exchange->receiver->ask) return true;
  return exchange->receiver->ask(exchange, hop, error);
}

static bool begin_hop(Transfer *transfer, void *easy) {
  Exchange *exchange = EXCHANGE_OF(transfer, transfer);
  Wire *wire = &exchange->wire;
  wire_clear(wire);
  exchange->is_open = false;
  bool ok = exchange->url || choose_first_hop(exchange);
  wire->url = exchange->url;
  wire->is_head = exchange->request.is_head || exchange->is_resolving;
  Buffer lines = {0};
  Hop hop = {wire->is_head ? "HEAD" : "GET", wire->url, &lines, &wire->response.secrets};
  ok = ok && add_headers(exchange, &hop, &wire->error);
  ok = ok && wire_prepare(wire, easy, buffer_text(&lines));
  buffer_free(&lines);
  wire->has_failed = !ok;
  return ok;
}

static void finish(Exchange *exchange, bool is_answered) {
  exchange->is_over = true;
  exchange->is_answered = is_answered;
  if (exchange->receiver->finish) exchange->receiver->finish(exchange);
}

static void start_attempt(Exchange *exchange, uint64_t delay_ms) {
  free(exchange->url);
  exchange->url = NULL;
  client_submit(exchange->client, &exchange->transfer, delay_ms);
}

// It doubles each time, and is spread so that requests that failed together don't return together.
static uint64_t pause_ms(const Exchange *exchange) {
  uint64_t longest = (uint64_t)FIRST_PAUSE_MS << exchange->n_retries;
  uint64_t marks[] = {(uintptr_t)exchange, exchange->transfer.due_ms, (uint64_t)getpid()};
  return longest - XXH3_64bits(marks, sizeof marks) % (longest / 2);
}

// The wire's error says what went wrong, and is the last word if no attempt is left.
static void retry(Exchange *exchange, unsigned most_retries, uint64_t asked_seconds) {
  Error *error = &exchange->wire.error;
  if (exchange->progress >= exchange->progress_at_failure + REAL_PROGRESS_BYTES) {
    exchange->n_retries = 0;
    exchange->lost_ms = 0;
  }
  exchange->progress_at_failure = exchange->progress;
  uint64_t asked_ms = multiply_capped(asked_seconds, SECOND_MS);
  uint64_t delay_ms = asked_ms ? asked_ms : pause_ms(exchange);
  exchange->lost_ms = add_capped(exchange->lost_ms, delay_ms);
  bool has_time = exchange->lost_ms <= (uint64_t)MAX_RETRY_SECONDS * SECOND_MS;
  bool may_retry = exchange->n_retries < most_retries && !exchange->client->has_given_up;
  if (has_time && may_retry && !error_is_fatal(error)) {
    exchange->n_retries++;
    start_attempt(exchange, delay_ms);
    return;
  }
  exchange->client->has_given_up = true;
  if (!has_time && asked_seconds)
    error_wrap(error, "try again in %" PRIu64 " seconds", asked_seconds);
  else if (exchange->n_retries && !error_is_fatal(error))
    error_wrap(error, "after %u attempts", exchange->n_retries + 1);
  finish(exchange, false);
}

static unsigned retries_for(CURLcode code) {
  switch (code) {
  case CURLE_COULDNT_RESOLVE_PROXY:
  case CURLE_COULDNT_RESOLVE_HOST:
  case CURLE_COULDNT_CONNECT:
  case CURLE_SSL_CONNECT_ERROR: return RETRIES_OF_NO_SERVER;
  case CURLE_PARTIAL_FILE:
  case CURLE_OPERATION_TIMEDOUT:
  case CURLE_GOT_NOTHING:
  case CURLE_SEND_ERROR:
  case CURLE_RECV_ERROR: return MAX_RETRIES;
  default: return 0;
  }
}

static void handle_breakdown(Exchange *exchange, CURLcode code) {
  wire_explain(&exchange->wire, code);
  if (code == CURLE_OPERATION_TIMEDOUT)
    exchange->lost_ms += (uint64_t)MAX_STALL_SECONDS * SECOND_MS;
  if (retries_for(code))
    retry(exchange, retries_for(code), 0);
  else
    finish(exchange, false);
}

// A URL at the source's own origin gets the source's user and password, unless it has its own.
static void add_with_login(Buffer *out, const char *url, const char *source) {
  Text rest = text_of(url);
  TypedUrl parts = url_take_apart(rest);
  Text login = url_take_apart(text_of(source)).user;
  if (login.size && !parts.user.data && url_same_origin(url, source)) {
    buffer_add_text(out, parts.scheme);
    buffer_add_text(out, login);
    buffer_add_byte(out, '@');
    rest = text_from(rest, parts.scheme.size);
  }
  url_add_typed(out, rest);
}

// Makes the exchange's URL the one that `location` means, seen from it.
static bool move_to(Exchange *exchange, Text location, Error *error) {
  char *relative = strndup(location.data, location.size);
  CURLU *parsed = relative ? libcurl.url() : NULL;
  char *url = NULL;
  CURLUcode code = CURLUE_OUT_OF_MEMORY;
  if (parsed) code = libcurl.url_set(parsed, CURLUPART_URL, exchange->url, 0);
  if (!code) code = libcurl.url_set(parsed, CURLUPART_URL, relative, CURLU_ALLOW_SPACE);
  if (!code) code = libcurl.url_get(parsed, CURLUPART_URL, &url, 0);
  const char *objection = redirect_objection(exchange->url, code ? "" : url);
  Buffer escaped = {0};
  add_with_login(&escaped, code ? "" : url, exchange->request.url);
  buffer_add_byte(&escaped, 0);
  libcurl.free(url);
  libcurl.url_cleanup(parsed);
  free(relative);
  free(exchange->url);
  exchange->url = escaped.data;
  if (code == CURLUE_OUT_OF_MEMORY || escaped.failed) return fail_memory(error);
  return !objection || fail(error, FAULT_UNREADABLE, "%s", objection);
}

// `url` is NULL if none was to be had.
static void keep_shortcut(Exchange *exchange, const char *url) {
  Shortcut *shortcut = exchange->shortcut;
  if (url && !replace_url(&shortcut->url, url, &exchange->wire.error)) {
    finish(exchange, false);
    return;
  }
  if (url) shortcut->is_led = exchange->wire.is_led;
  shortcut->is_known = true;
  start_attempt(exchange, 0);
}

static void follow_redirect(Exchange *exchange, Text location) {
  Wire *wire = &exchange->wire;
  exchange->was_redirected = true;
  wire->is_led |= wire->zone == ZONE_PUBLIC;
  bool ok =
      ++exchange->n_redirects <= MAX_REDIRECTS ||
      fail(&wire->error, FAULT_UNREADABLE, "it is redirected more than %d times", MAX_REDIRECTS);
  if (!ok || !move_to(exchange, location, &wire->error))
    finish(exchange, false);
  else if (exchange->is_resolving && !url_same_origin(exchange->url, exchange->request.url))
    keep_shortcut(exchange, exchange->url);
  else
    client_submit(exchange->client, &exchange->transfer, 0);
}

// Another exchange may have found a new one meanwhile.
static void forget_shortcut(Exchange *exchange) {
  Shortcut *shortcut = exchange->shortcut;
  bool is_renewed =
      shortcut->url && exchange->n_redirects == 0 && strcmp(shortcut->url, exchange->url) != 0;
  if (!is_renewed) {
    free(shortcut->url);
    *shortcut = (Shortcut){0};
  }
  // If new ones are refused too, the long way is all there is.
  if (++exchange->n_expiries == MOST_EXPIRIES && !is_renewed) shortcut->is_known = true;
  start_attempt(exchange, 0);
}

static void close_answer(Exchange *exchange) {
  Error *error = &exchange->wire.error;
  const Receiver *receiver = exchange->receiver;
  bool wants_more = false;
  bool ok = open_answer(exchange);
  if (ok && receiver->close) ok = receiver->close(exchange, &wants_more, error);
  if (ok && wants_more) {
    error_set(error, FAULT_UNREADABLE, "the server's answer was cut short");
    retry(exchange, MAX_RETRIES, 0);
    return;
  }
  if (ok) exchange->client->has_given_up = false;
  finish(exchange, ok);
}

static bool is_redirect(int status) {
  return (status >= HTTP_MOVED && status <= HTTP_SEE_OTHER) || status == HTTP_TEMPORARY_REDIRECT ||
         status == HTTP_PERMANENT_REDIRECT;
}

static bool may_pass(int status) {
  return status == HTTP_TIMEOUT || status == HTTP_TOO_MANY_REQUESTS ||
         status == HTTP_SERVER_ERROR ||
         (status >= HTTP_BAD_GATEWAY && status <= HTTP_GATEWAY_TIMEOUT);
}

static bool may_mean_expiry(int status) {
  return (status >= HTTP_BAD_REQUEST && status <= HTTP_NOT_FOUND) || status == HTTP_GONE;
}

static void handle_answer(Exchange *exchange) {
  const Response *response = &exchange->wire.response;
  Text location = response_header(response, "Location");
  if (is_redirect(response->status) && location.size && !exchange->request.keeps_redirects) {
    follow_redirect(exchange, location);
  } else if (may_pass(response->status)) {
    uint64_t seconds;
    fail_response(&exchange->wire.error, &exchange->request, response);
    retry(exchange, MAX_RETRIES, response_wait_seconds(response, &seconds) ? seconds : 0);
  } else if (exchange->is_resolving) {
    // A refusal is left to the GET, whose answer has a body that says why.
    keep_shortcut(exchange, response_is_success(response) ? exchange->url : NULL);
  } else if (exchange->is_on_shortcut && may_mean_expiry(response->status)) {
    forget_shortcut(exchange);
  } else if (response_is_success(response)) {
    close_answer(exchange);
  } else {
    finish(exchange, true);
  }
}

static void end_hop(Transfer *transfer, int code) {
  Exchange *exchange = EXCHANGE_OF(transfer, transfer);
  Wire *wire = &exchange->wire;
  // We hang up on a refusal that has a long body.
  bool is_refusal = code == CURLE_WRITE_ERROR && wire->response.status;
  if (wire->objection) error_set(&wire->error, FAULT_UNREADABLE, "%s", wire->objection);
  if (wire->has_failed || wire->objection)
    finish(exchange, false);
  else if (code == CURLE_OK || (is_refusal && !response_is_success(&wire->response)))
    handle_answer(exchange);
  else
    handle_breakdown(exchange, (CURLcode)code);
}

void exchange_start(Exchange *exchange) {
  exchange->transfer = (Transfer){.begin = begin_hop, .end = end_hop};
  exchange->wire.take = take;
  exchange->wire.ca_bundle = exchange->request.service.ca_bundle;
  start_attempt(exchange, 0);
}

void exchange_clear(Exchange *exchange) {
  client_cancel(exchange->client, &exchange->transfer);
  wire_clear(&exchange->wire);
  free(exchange->url);
  exchange->url = NULL;
}
