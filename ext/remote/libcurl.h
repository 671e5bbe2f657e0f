// The system's libcurl, loaded at the first URL: linking it would slow every start fivefold.
#pragma once

#include <curl/curl.h>

#include "base/error.h"

#define LIBCURL_FUNCTIONS(X) \
  X(global_init) \
  X(easy_init) \
  X(easy_setopt) \
  X(easy_getinfo) \
  X(easy_cleanup) \
  X(easy_strerror) \
  X(multi_init) \
  X(multi_setopt) \
  X(multi_add_handle) \
  X(multi_remove_handle) \
  X(multi_perform) \
  X(multi_poll) \
  X(multi_wakeup) \
  X(multi_info_read) \
  X(multi_cleanup) \
  X(slist_append) \
  X(slist_free_all) \
  X(url) \
  X(url_set) \
  X(url_get) \
  X(url_cleanup) \
  X(getdate) \
  X(free)

typedef struct {
#define X(name) __typeof__(curl_##name) *(name);
  LIBCURL_FUNCTIONS(X)
#undef X
} Libcurl;

// It may be used once libcurl_load has succeeded.
extern Libcurl libcurl;

// Any thread may call it. The library is never unloaded.
bool libcurl_load(Error *error);
