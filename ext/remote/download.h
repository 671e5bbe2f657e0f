// Fetching one range of a remote file, and making sure that what comes is that range of it.
#pragma once

#include "remote/remote_file.h"

typedef struct Download Download;

// Its user sets the first fields, and the rest are zero at first.
struct Download {
  RemoteFile *file;
  uint64_t offset;
  size_t size; // it may pass the end of a file whose size isn't known yet
  char *out;
  void (*finish)(Download *download); // it may free the download
  void *owner;

  size_t n_ready;  // bytes at the start of `out` that are final
  bool has_failed; // as download_error says

  Exchange exchange;
  // Of the answer that is coming.
  bool is_whole; // it is all of the file, whatever was asked
  bool has_length;
  uint64_t position, end;
};

// The client is open.
void download_start(Download *download, Client *client);

static inline const Error *download_error(const Download *download) {
  return &download->exchange.wire.error;
}

// Reads "bytes FIRST-LAST/SIZE". False unless that is a range within the size.
bool content_range_parse(Text text, uint64_t *start, uint64_t *end, uint64_t *size);
