// One request and its answer, as libcurl carries them: its options, and the rules on addresses.
#pragma once

#include "remote/address.h"
#include "remote/libcurl.h"
#include "remote/request.h"

typedef struct Wire Wire;

// Its user sets the first fields, and the rest are zero at first.
struct Wire {
  const char *url; // borrowed
  const char *ca_bundle;
  bool is_head;
  bool is_led; // a public server has sent us there
  // Is given the body of a successful answer, decoded. It fills `error` to hang up.
  bool (*take)(Wire *wire, Text bytes);

  Response response;
  Zone zone;       // of the address that was reached
  bool has_failed; // by our own doing, as `error` says
  Error error;
  const char *objection; // to an address that the host's name led to
  struct curl_slist *header_list;
  char reason[CURL_ERROR_SIZE];
};

// `lines` are the headers, each ended by a NUL. On failure it fills the wire's error.
bool wire_prepare(Wire *wire, CURL *easy, Text lines);
// Fills the wire's error for a transfer that libcurl has ended with this code.
void wire_explain(Wire *wire, CURLcode code);
// Makes it ready for another request.
void wire_clear(Wire *wire);
