#include "remote/libcurl.h"

#include "remote/library.h"

Libcurl libcurl;

static bool start(Error *error) {
  return libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
         fail(error, FAULT_UNREADABLE, "libcurl could not be started");
}

bool libcurl_load(Error *error) {
#define X(name) {"curl_" #name, &libcurl.name},
  static const LibraryFunction functions[] = {LIBCURL_FUNCTIONS(X)};
#undef X
  static Library library = {.file = LIBRARY_FILE("libcurl", "4"),
                            .need = "URLs need libcurl 7.80 or later (on Debian, install libcurl4)",
                            .functions = functions,
                            .n_functions = COUNT(functions),
                            .start = start,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
  return library_load(&library, error);
}
