#include "remote/fetch.h"

#include "remote/exchange.h"

static bool take_body(Exchange *exchange, Text bytes, Error *error) {
  Buffer *body = &exchange->wire.response.body;
  size_t most = exchange->request.max_body_bytes;
  if (bytes.size > most - body->size)
    return fail(error, FAULT_LIMIT, "the server's answer passes the limit of %zu bytes", most);
  buffer_add_text(body, bytes);
  return buffer_ok(body, error);
}

bool http_fetch(Client *client, const Request *request, Response *response, Error *error) {
  static const Receiver receiver = {.take = take_body};
  Exchange exchange = {.client = client, .request = *request, .receiver = &receiver};
  client_lock(client);
  bool ok = client_open(client, error);
  if (ok) exchange_start(&exchange);
  while (ok && !exchange.is_over) ok = client_wait(client, error);
  if (ok && !exchange.is_answered) {
    *error = exchange.wire.error;
    ok = false;
  }
  *response = exchange.wire.response;
  exchange.wire.response = (Response){0};
  exchange_clear(&exchange);
  client_unlock(client);
  return ok;
}
