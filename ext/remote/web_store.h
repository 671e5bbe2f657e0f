// The store of http:// and https:// URLs. It has files, but no folders.
#pragma once

#include "remote/remote_store.h"

void web_store_init(RemoteStore *remote, const char *scheme, Segments *segments);
