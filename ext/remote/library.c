#include "remote/library.h"

#include <dlfcn.h>

static bool load(const Library *library, Error *error) {
  void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!handle) return fail(error, FAULT_UNREADABLE, "%s: %s", library->need, dlerror());
  for (size_t i = 0; i < library->n_functions; i++) {
    void *function = dlsym(handle, library->functions[i].name);
    if (!function) return fail(error, FAULT_UNREADABLE, "%s: %s", library->need, dlerror());
    memcpy(library->functions[i].pointer, &function, sizeof function);
  }
  return !library->start || library->start(error);
}

bool library_load(Library *library, Error *error) {
  pthread_mutex_lock(&library->lock);
  if (!library->is_loaded) library->is_loaded = load(library, error);
  bool ok = library->is_loaded;
  pthread_mutex_unlock(&library->lock);
  return ok;
}
