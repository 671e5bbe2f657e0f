// A system library that is loaded when it is first needed, so that a local query doesn't pay for
// it.
#pragma once

#include <pthread.h>

#include "base/error.h"

#ifdef __APPLE__
#define LIBRARY_FILE(name, version) name "." version ".dylib"
#else
#define LIBRARY_FILE(name, version) name ".so." version
#endif

typedef struct {
  const char *name;
  void *pointer; // to a pointer to a function, which is set
} LibraryFunction;

typedef struct {
  const char *file;
  const char *need; // starts the error, and says what to install
  const LibraryFunction *functions;
  size_t n_functions;
  bool (*start)(Error *error); // optional
  pthread_mutex_t lock;
  bool is_loaded;
} Library;

// Any thread may call it. The library is never unloaded.
bool library_load(Library *library, Error *error);
