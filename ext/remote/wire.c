#include "remote/wire.h"

#include <openssl/evp.h>
#include <stdlib.h>

#include "base/bounds.h"
#include "io/path.h"
#include "remote/url.h"

enum { RECEIVE_BYTES = 256 * KIB, STALLED_BYTES_A_SECOND = 100, REFUSAL_BYTES = 16 * KIB };

static size_t hang_up(Wire *wire) {
  wire->has_failed = true;
  return 0;
}

static size_t take_header(char *data, size_t one, size_t size, void *context) {
  Wire *wire = context;
  Response *response = &wire->response;
  Text line = {data, one * size};
  if (text_take(&line, "HTTP/")) {
    // An interim answer may have come before this one.
    response->headers.size = 0;
    while (line.size && !text_take(&line, " ")) line = text_from(line, 1);
    uint64_t status;
    response->status = text_take_number(&line, &status) ? (int)min_u64(status, INT16_MAX) : 0;
    return size;
  }
  if (response->headers.size + size > MAX_HTTP_HEADER_BYTES) {
    error_set(&wire->error, FAULT_UNREADABLE, "the server's headers pass the limit of %d KiB",
              (int)(MAX_HTTP_HEADER_BYTES / KIB));
    return hang_up(wire);
  }
  buffer_add_text(&response->headers, line);
  return buffer_ok(&response->headers, &wire->error) ? size : hang_up(wire);
}

static size_t take_body(char *data, size_t one, size_t size, void *context) {
  Wire *wire = context;
  Text bytes = {data, one * size};
  if (response_is_success(&wire->response)) return wire->take(wire, bytes) ? size : hang_up(wire);
  Buffer *body = &wire->response.body;
  size_t kept = min_u64(size, REFUSAL_BYTES - body->size);
  buffer_add(body, data, kept);
  return buffer_ok(body, &wire->error) ? kept : hang_up(wire);
}

// After the name has been looked up, and before anything is sent to the address.
static curl_socket_t open_socket(void *context, curlsocktype purpose,
                                 struct curl_sockaddr *address) {
  (void)purpose;
  Wire *wire = context;
  const char *objection = zone_objection(zone_of_address(&address->addr), wire->is_led);
  if (!objection)
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  wire->objection = objection;
  return CURL_SOCKET_BAD;
}

// A connection that is used again was opened for another request, which may have had more rights.
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libcurl's
static int check_peer(void *context, char *peer, char *local, int peer_port, int local_port) {
  (void)local;
  (void)peer_port;
  (void)local_port;
  Wire *wire = context;
  wire->zone = zone_of_host(text_of(peer));
  wire->objection = zone_objection(wire->zone, wire->is_led);
  return wire->objection ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static const char *first_setting(const char *const *names) {
  for (; *names; names++) {
    const char *value = getenv(*names);
    if (value && *value) return value;
  }
  return NULL;
}

// These variables are read by curl and by Python, but not by libcurl.
static const char *chosen_bundle(const Wire *wire) {
  static const char *const files[] = {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
                                      NULL};
  return wire->ca_bundle ? wire->ca_bundle : first_setting(files);
}

static CURLcode set_trust(const Wire *wire, CURL *easy) {
  static const char *const folders[] = {"SSL_CERT_DIR", NULL};
  const char *file = chosen_bundle(wire);
  const char *folder = first_setting(folders);
  char *usual_file = NULL;
  libcurl.easy_getinfo(easy, CURLINFO_CAINFO, &usual_file);
  // With a folder as well as a file, libcurl parses the file anew for each connection.
  bool sets_folder = file || folder || usual_file;
  if (sets_folder && libcurl.easy_setopt(easy, CURLOPT_CAPATH, folder) == CURLE_OUT_OF_MEMORY)
    return CURLE_OUT_OF_MEMORY;
  return file ? libcurl.easy_setopt(easy, CURLOPT_CAINFO, file) : CURLE_OK;
}

static CURLcode set_options(Wire *wire, CURL *easy) {
  const struct {
    CURLoption option;
    long value;
  } numbers[] = {
      {CURLOPT_NOBODY, wire->is_head},
      {CURLOPT_NOSIGNAL, 1},
      {CURLOPT_PATH_AS_IS, 1},
      // HTTP/2 would put all the ranges on one connection, and share its speed among them.
      {CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1},
      {CURLOPT_SUPPRESS_CONNECT_HEADERS, 1},
      {CURLOPT_BUFFERSIZE, RECEIVE_BYTES},
      {CURLOPT_CONNECTTIMEOUT, MAX_STALL_SECONDS},
      {CURLOPT_LOW_SPEED_TIME, MAX_STALL_SECONDS},
      {CURLOPT_LOW_SPEED_LIMIT, STALLED_BYTES_A_SECOND},
  };
  const struct {
    CURLoption option;
    const void *value;
  } pointers[] = {
      {CURLOPT_URL, wire->url},
      {CURLOPT_USERAGENT, "sqlite-tensors/" TENSORS_VERSION},
      {CURLOPT_ACCEPT_ENCODING, "identity"}, // what comes encoded all the same is decoded
      {CURLOPT_HTTPHEADER, wire->header_list},
      {CURLOPT_ERRORBUFFER, wire->reason},
      {CURLOPT_HEADERDATA, wire},
      {CURLOPT_WRITEDATA, wire},
      {CURLOPT_OPENSOCKETDATA, wire},
      {CURLOPT_PREREQDATA, wire},
  };
  CURLcode code = set_trust(wire, easy);
  for (size_t i = 0; !code && i < sizeof numbers / sizeof *numbers; i++)
    code = libcurl.easy_setopt(easy, numbers[i].option, numbers[i].value);
  for (size_t i = 0; !code && i < sizeof pointers / sizeof *pointers; i++)
    code = libcurl.easy_setopt(easy, pointers[i].option, pointers[i].value);
  if (!code) code = libcurl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
  if (!code) code = libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
  if (!code) code = libcurl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
  if (!code) code = libcurl.easy_setopt(easy, CURLOPT_PREREQFUNCTION, check_peer);
  // So that an interrupt need not wait for a name to be looked up. Before 7.87, it must.
  libcurl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
  return code;
}

// The host as libcurl reads it, since a proxy would look it up out of our sight.
static bool check_host(Wire *wire) {
  CURLU *parsed = libcurl.url();
  char *host = NULL;
  CURLUcode code = CURLUE_OUT_OF_MEMORY;
  if (parsed) code = libcurl.url_set(parsed, CURLUPART_URL, wire->url, 0);
  if (!code) code = libcurl.url_get(parsed, CURLUPART_HOST, &host, 0);
  const char *objection = "it is not a valid URL";
  if (!code) objection = zone_objection(zone_of_host(text_of(host)), wire->is_led);
  libcurl.free(host);
  libcurl.url_cleanup(parsed);
  if (code == CURLUE_OUT_OF_MEMORY) return fail_memory(&wire->error);
  return !objection || fail(&wire->error, FAULT_UNREADABLE, "%s", objection);
}

static void note_secret(Buffer *secrets, Text secret) {
  buffer_add_text(secrets, secret);
  buffer_add_byte(secrets, '\n');
}

// A server may repeat each field as it was sent, or unescaped.
static bool note_fields(Buffer *secrets, Text fields, Arena *arena, Error *error) {
  enum { SHORTEST_SECRET = 8 };
  size_t start = 0;
  for (size_t end = 0; end <= fields.size; end++) {
    if (end < fields.size && !strchr(":=&", fields.data[end])) continue;
    size_t size = end - start;
    if (size >= SHORTEST_SECRET) {
      Text sent = {fields.data + start, size}, plain;
      if (!url_unescape(arena, sent, &plain, error)) return false;
      note_secret(secrets, sent);
      note_secret(secrets, plain);
    }
    start = end + 1;
  }
  return true;
}

// libcurl sends "user:password" in base 64.
static bool note_login(Buffer *secrets, Text user, Arena *arena, Error *error) {
  if (!user.size) return true;
  const char *escaped = path_with(arena, user, text_contains(user, ":") ? "" : ":", error);
  Text login;
  if (!escaped || !url_unescape(arena, text_of(escaped), &login, error)) return false;
  unsigned char *encoded = NEW(arena, unsigned char, 4 * divide_up(login.size, 3) + 1, error);
  if (!encoded) return false;
  EVP_EncodeBlock(encoded, (const unsigned char *)login.data, (int)login.size);
  note_secret(secrets, login);
  note_secret(secrets, text_of((const char *)encoded));
  return true;
}

// A signature or a password in the URL is as secret as one in a header.
static bool note_secrets(Wire *wire, const UrlParts *parts) {
  Buffer *secrets = &wire->response.secrets;
  Error *error = &wire->error;
  Arena arena = {0};
  bool ok = note_login(secrets, parts->user, &arena, error) &&
            note_fields(secrets, parts->user, &arena, error) &&
            note_fields(secrets, parts->query, &arena, error);
  arena_free(&arena);
  return ok && buffer_ok(secrets, error);
}

bool wire_prepare(Wire *wire, CURL *easy, Text lines) {
  UrlParts parts;
  if (!url_split(wire->url, &parts))
    return fail(&wire->error, FAULT_UNREADABLE, "it is not a valid HTTP or HTTPS URL");
  if (!check_host(wire) || !note_secrets(wire, &parts)) return false;
  for (; lines.size; lines = text_from(lines, strlen(lines.data) + 1)) {
    struct curl_slist *longer = libcurl.slist_append(wire->header_list, lines.data);
    if (!longer) return fail_memory(&wire->error);
    wire->header_list = longer;
  }
  CURLcode code = set_options(wire, easy);
  if (code) wire_explain(wire, code);
  return !code;
}

void wire_explain(Wire *wire, CURLcode code) {
  const char *reason = wire->reason[0] ? wire->reason : libcurl.easy_strerror(code);
  // libcurl's own words may quote the proxy's URL, with its password.
  if (code == CURLE_COULDNT_RESOLVE_PROXY)
    reason = libcurl.easy_strerror(code);
  else if (strchr(reason, '@'))
    reason = "the proxy can't be used; check https_proxy, http_proxy and all_proxy";
  const char *advice = "", *place = "";
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    const char *bundle = chosen_bundle(wire);
    advice = bundle ? "; to trust another authority, add its certificate to "
                    : "; to trust another authority, name its certificate in ";
    place = bundle ? bundle : "SSL_CERT_FILE";
  }
  if (code == CURLE_UNKNOWN_OPTION) advice = "; URLs need libcurl 7.80 or later";
  if (code == CURLE_OUT_OF_MEMORY)
    fail_memory(&wire->error);
  else
    error_set(&wire->error, FAULT_UNREADABLE, "the request failed: %s%s%s",
              shown(text_of(reason)).text, advice, place);
}

void wire_clear(Wire *wire) {
  response_free(&wire->response);
  if (wire->header_list) libcurl.slist_free_all(wire->header_list);
  wire->header_list = NULL;
  wire->zone = ZONE_UNKNOWN;
  wire->has_failed = false;
  wire->objection = NULL;
  wire->reason[0] = 0;
}
