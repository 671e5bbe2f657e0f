// One version of a remote file: where its bytes are, and how we know that they are its own.
#pragma once

#include "io/store.h"
#include "remote/exchange.h"

typedef struct {
  const char *url;
  Service service;
  // The URL redirects to a signed one, which is asked for by HEAD, and again when it has expired.
  bool is_redirected;
  // Every answer must have the status's version as its ETag. Else the first answer's is taken.
  bool has_etag_as_version;
  // Optional. Sees each answer that holds bytes of the file, before they are taken.
  bool (*check_answer)(const Response *response, Error *error);
} FileSource;

// A stretch of a file that is being read from front to back.
typedef struct {
  uint64_t start, end, bytes_read;
  unsigned n_steps; // separate requests for it, by its reader
} Streak;

// Guarded by the client's lock.
typedef struct RemoteFile {
  Arena arena; // holds the file itself
  const char *path;
  FileStatus status; // its kind is PATH_ABSENT until an answer has told the size
  FileSource source;
  Shortcut shortcut;
  char validator[VERSION_BYTES]; // the ETag, or else the time, that answers must have; or empty
  bool ignores_ranges, was_redirected;
  Error *failure; // from malloc; once a read has failed, the statement's later ones do at once

  // For its segments.
  LIST(struct Segment *) segments; // by offset; they don't overlap
  size_t n_untouched, n_running;
  uint64_t pass, bytes_ahead;
  uint64_t foretold_at;  // where a forecast had come to when it last named the file
  uint64_t foretold_end; // in the file, of the furthest long range in that forecast
  Streak streak;

  // For remote/remote_store.c.
  unsigned holders;
  const Visit *opener; // that has yet to take its status
  bool is_left;        // a statement has ended since it was last read
  LIST_ENTRY(RemoteFile) in_bucket;
} RemoteFile;

// Makes an ETag the status's version. It may lack its quotes.
void status_set_etag(FileStatus *status, Text etag);
// These fail unless an answer is from this version. The first answer tells what isn't known yet.
bool remote_file_recognize(RemoteFile *file, const Response *response, Error *error);
bool remote_file_check_size(RemoteFile *file, uint64_t size, Error *error);
bool fail_other_version(Error *error);
