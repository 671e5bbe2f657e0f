#include "remote/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>

#ifdef __APPLE__
#define LIBRARY "libcurl.4.dylib"
#else
#define LIBRARY "libcurl.so.4"
#endif

Libcurl libcurl;

static bool find_function(void *library, const char *name, void *pointer, Error *error) {
  void *function = dlsym(library, name);
  if (!function) return fail(error, FAULT_UNREADABLE, "URLs need libcurl 7.80 or later");
  memcpy(pointer, &function, sizeof function);
  return true;
}

static bool load(Error *error) {
  void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library)
    return fail(error, FAULT_UNREADABLE, "URLs need libcurl (on Debian, install libcurl4): %s",
                dlerror());
#define X(name) \
  if (!find_function(library, "curl_" #name, &libcurl.name, error)) return false;
  LIBCURL_FUNCTIONS(X)
#undef X
  return libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
         fail(error, FAULT_UNREADABLE, "libcurl could not be started");
}

bool libcurl_load(Error *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static bool is_loaded;
  pthread_mutex_lock(&lock);
  if (!is_loaded) is_loaded = load(error);
  bool ok = is_loaded;
  pthread_mutex_unlock(&lock);
  return ok;
}
