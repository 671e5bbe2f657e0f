// A request that is seen through to its answer: redirects are followed, and what may pass is
// retried. All of it happens under the client's lock.
#pragma once

#include "remote/client.h"
#include "remote/wire.h"

// Where a URL redirects to, so that later requests may go straight there.
typedef struct {
  bool is_known;
  char *url; // from malloc; NULL if the long way must be taken
  bool is_led;
} Shortcut;

typedef struct Exchange Exchange;

// What is done with a successful answer. There may be several, if one is cut short.
typedef struct {
  // Optional. Adds headers for whichever server is asked.
  bool (*ask)(Exchange *exchange, Hop *hop, Error *error);
  // Optional. Its headers have come.
  bool (*open)(Exchange *exchange, Error *error);
  bool (*take)(Exchange *exchange, Text bytes, Error *error);
  // Optional. Its body has ended. If more is wanted, the request is made again.
  bool (*close)(Exchange *exchange, bool *wants_more, Error *error);
  // Optional. The exchange is over, and may be freed.
  void (*finish)(Exchange *exchange);
} Receiver;

// Its user sets the first fields, and the rest are zero at first.
struct Exchange {
  Client *client;
  Request request;
  const Receiver *receiver;
  Shortcut *shortcut; // optional
  uint64_t progress;  // the receiver's count of bytes that needn't come again

  bool is_over;
  bool is_answered; // with the wire's response, be it a refusal; else see the wire's error
  Wire wire;

  Transfer transfer;
  char *url;         // from malloc; of this hop, or NULL before an attempt
  bool is_resolving; // the shortcut is being asked for
  bool is_on_shortcut, is_open;
  bool was_redirected;
  unsigned n_redirects, n_retries, n_expiries;
  uint64_t lost_ms, progress_at_failure;
};

// The client is open.
void exchange_start(Exchange *exchange);
// Cancels it if it isn't over, and frees what it holds.
void exchange_clear(Exchange *exchange);
