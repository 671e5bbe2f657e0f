// The store of http:// and https:// URLs. It has files, but no folders.
#pragma once

#include "io/url_secrets.h"
#include "remote/remote_store.h"

typedef struct {
  RemoteStore remote;
  UrlSecrets *secrets; // borrowed
} WebStore;

void web_store_init(WebStore *web, const char *scheme, Segments *segments, UrlSecrets *secrets);
