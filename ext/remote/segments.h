// Reading remote files: the cache, and reading ahead. All of this is used under the client's lock.
//
// Whenever a reader comes to a segment, those that follow it in the plan are started, as far as a
// fixed budget of memory allows.
#pragma once

#include "remote/segment.h"

// It must not be moved afterwards.
void segments_init(Segments *segments, Client *client);
// These two let go of the lock meanwhile. The client is open.
bool segments_read(Segments *segments, RemoteFile *file, const ReadRange *ranges, size_t count,
                   Error *error);
// Waits for the first answer about a file, which tells its size. Its start has been expected.
bool segments_await_size(RemoteFile *file, Error *error);
// Cancels and frees the file's segments. No other thread may be using the client.
void segments_drop(Segments *segments, RemoteFile *file);
