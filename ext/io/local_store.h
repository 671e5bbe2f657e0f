// The files of this machine.
//
// They are read and never mapped: a mapped file that a trainer truncates raises SIGBUS. Only so
// many descriptors stay open, and a file that is opened again must still be the one that was first
// seen.
#pragma once

#include <sys/queue.h>

#include "base/workers.h"
#include "io/permissions.h"
#include "io/store.h"

typedef struct {
  Store store;
  Workers *workers;
  const Permissions *permissions;
  pthread_mutex_t lock;            // guards the list, and the files' handles
  TAILQ_HEAD(, Handle) open_files; // least recently used first
  size_t n_open_files;
  bool is_full; // it stays so, since a descriptor that we have freed would pass for a spare one
} LocalStore;

// Borrows both. It must not be moved afterwards.
void local_store_init(LocalStore *local, Workers *workers, const Permissions *permissions);
void local_store_destroy(LocalStore *local);

// With no regard to permissions: for our own new files.
FileStatus local_status(const char *path);
