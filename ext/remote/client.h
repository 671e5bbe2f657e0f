// One connection's transfers, which share a libcurl multi handle and its open sockets.
//
// It has no thread of its own: whichever thread is waiting for a transfer moves all of them on.
// Between client_lock and client_unlock, any thread may use it. Callbacks run under that lock.
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "base/workers.h"
#include "io/permissions.h"

typedef struct Transfer Transfer;

struct Transfer {
  // Sets the options of a fresh easy handle. If it returns false, the transfer ends.
  bool (*begin)(Transfer *transfer, void *easy);
  // With a CURLcode. It may submit the transfer again, or free it.
  void (*end)(Transfer *transfer, int code);

  bool is_submitted;
  uint64_t due_ms;
  void *easy; // while it is on the wire
  TAILQ_ENTRY(Transfer) link;
};

typedef struct {
  Workers *workers;
  const Permissions *permissions;

  pthread_mutex_t lock;
  pthread_cond_t news;
  bool is_polling; // a thread is using `multi` without the lock
  void *multi;     // NULL until the first request
  pid_t process;   // that made `multi`
  TAILQ_HEAD(, Transfer) transfers;
  size_t n_transfers;
  bool has_given_up; // on a request since the last success, so that others aren't retried
} Client;

// It must not be moved afterwards. Nothing is loaded yet.
void client_init(Client *client, Workers *workers, const Permissions *permissions);
void client_destroy(Client *client);

void client_lock(Client *client);
void client_unlock(Client *client);

// Loads libcurl if need be. It fails if this connection may not read URLs.
bool client_open(Client *client, Error *error);
// The client is open. The transfer must stay where it is until it ends or is cancelled.
void client_submit(Client *client, Transfer *transfer, uint64_t delay_ms);
// Unless the transfer has ended, only while no other thread is using the client.
void client_cancel(Client *client, Transfer *transfer);
// Does what can be done without waiting.
void client_advance(Client *client);
// Lets go of the lock until something may have happened. It fails if the statement is interrupted.
bool client_wait(Client *client, Error *error);
