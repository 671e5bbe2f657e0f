#include "remote/client.h"

#include <assert.h>
#include <time.h>
#include <unistd.h>

#include "remote/libcurl.h"

enum { POLL_MS = 10, KEPT_CONNECTIONS = 64, MS_NS = 1000000, SECOND_MS = 1000 };

static uint64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * SECOND_MS + (uint64_t)now.tv_nsec / MS_NS;
}

void client_init(Client *client, Workers *workers, const Permissions *permissions) {
  *client = (Client){.workers = workers,
                     .permissions = permissions,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .news = PTHREAD_COND_INITIALIZER};
  TAILQ_INIT(&client->transfers);
}

// A child shares its parent's sockets. Cleaning up would end the parent's TLS sessions, so the
// handles are abandoned, and the transfers begin again.
static void abandon_if_forked(Client *client) {
  if (!client->multi || client->process == getpid()) return;
  client->multi = NULL;
  Transfer *transfer;
  TAILQ_FOREACH(transfer, &client->transfers, link) transfer->easy = NULL;
}

void client_destroy(Client *client) {
  assert(TAILQ_EMPTY(&client->transfers));
  abandon_if_forked(client);
  if (client->multi) libcurl.multi_cleanup(client->multi);
  pthread_cond_destroy(&client->news);
  pthread_mutex_destroy(&client->lock);
}

void client_lock(Client *client) { pthread_mutex_lock(&client->lock); }
void client_unlock(Client *client) { pthread_mutex_unlock(&client->lock); }

bool client_open(Client *client, Error *error) {
  if (client->permissions->forbids_remote) {
    error_set(error, FAULT_UNREADABLE, "this connection is restricted to local files");
    error->system_error = ERRNO_RESTRICTED;
    return false;
  }
  abandon_if_forked(client);
  if (client->multi) return true;
  if (!libcurl_load(error)) return false;
  client->multi = libcurl.multi_init();
  if (!client->multi) return fail_memory(error);
  client->process = getpid();
  libcurl.multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
  return true;
}

void client_submit(Client *client, Transfer *transfer, uint64_t delay_ms) {
  assert(client->multi && !transfer->is_submitted);
  transfer->is_submitted = true;
  transfer->due_ms = now_ms() + delay_ms;
  TAILQ_INSERT_TAIL(&client->transfers, transfer, link);
  client->n_transfers++;
  if (client->is_polling) libcurl.multi_wakeup(client->multi);
}

// Returns its easy handle, if any, which the caller cleans up.
static CURL *withdraw(Client *client, Transfer *transfer) {
  CURL *easy = transfer->easy;
  if (easy) libcurl.multi_remove_handle(client->multi, easy);
  TAILQ_REMOVE(&client->transfers, transfer, link);
  client->n_transfers--;
  transfer->easy = NULL;
  transfer->is_submitted = false;
  return easy;
}

void client_cancel(Client *client, Transfer *transfer) {
  if (!transfer->is_submitted) return;
  assert(!client->is_polling);
  abandon_if_forked(client);
  libcurl.easy_cleanup(withdraw(client, transfer));
}

static void end_transfer(Client *client, Transfer *transfer, CURLcode code) {
  CURL *easy = withdraw(client, transfer);
  transfer->end(transfer, (int)code);
  libcurl.easy_cleanup(easy);
}

static CURLcode begin_transfer(Client *client, Transfer *transfer) {
  transfer->easy = libcurl.easy_init();
  if (!transfer->easy) return CURLE_OUT_OF_MEMORY;
  libcurl.easy_setopt(transfer->easy, CURLOPT_PRIVATE, transfer);
  if (!transfer->begin(transfer, transfer->easy)) return CURLE_ABORTED_BY_CALLBACK;
  return libcurl.multi_add_handle(client->multi, transfer->easy) ? CURLE_OUT_OF_MEMORY : CURLE_OK;
}

static void begin_those_due(Client *client) {
  uint64_t now = now_ms();
  for (Transfer *next = TAILQ_FIRST(&client->transfers); next;) {
    Transfer *transfer = next;
    next = TAILQ_NEXT(transfer, link);
    if (transfer->easy || transfer->due_ms > now) continue;
    CURLcode code = begin_transfer(client, transfer);
    if (code != CURLE_OK) end_transfer(client, transfer, code);
  }
}

// Returns whether any has ended.
static bool end_those_done(Client *client) {
  for (bool has_ended = false;; has_ended = true) {
    int n_left;
    const CURLMsg *message = libcurl.multi_info_read(client->multi, &n_left);
    if (!message) return has_ended;
    char *transfer;
    libcurl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    end_transfer(client, (Transfer *)transfer, message->data.result);
  }
}

// For when the multi handle itself has failed, which only a lack of memory brings about.
static void end_all(Client *client) {
  while (!TAILQ_EMPTY(&client->transfers))
    end_transfer(client, TAILQ_FIRST(&client->transfers), CURLE_OUT_OF_MEMORY);
}

void client_advance(Client *client) {
  if (client->is_polling) return;
  // One that ends may go on at once, to where it was redirected.
  do {
    begin_those_due(client);
    int n_running;
    if (libcurl.multi_perform(client->multi, &n_running) != CURLM_OK) end_all(client);
  } while (end_those_done(client));
  pthread_cond_broadcast(&client->news);
}

static bool has_one_due(const Client *client) {
  uint64_t now = now_ms();
  const Transfer *transfer;
  TAILQ_FOREACH(transfer, &client->transfers, link)
  if (!transfer->easy && transfer->due_ms <= now) return true;
  return false;
}

static void poll_sockets(Client *client) {
  client->is_polling = true;
  client_unlock(client);
  libcurl.multi_poll(client->multi, NULL, 0, POLL_MS, NULL);
  client_lock(client);
  client->is_polling = false;
}

static void await_news(Client *client) {
  struct timespec deadline = next_poll_time();
  pthread_cond_timedwait(&client->news, &client->lock, &deadline);
}

bool client_wait(Client *client, Error *error) {
  if (client->is_polling) {
    await_news(client);
  } else {
    if (!has_one_due(client)) poll_sockets(client);
    client_advance(client);
  }
  return workers_proceed(client->workers, error);
}
