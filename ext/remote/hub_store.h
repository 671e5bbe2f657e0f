// hf://: the repositories of the Hugging Face Hub. A statement sees one commit of each.
#pragma once

#include "remote/hub_settings.h"
#include "remote/remote_store.h"

typedef struct {
  RemoteStore remote;
  // The settings as a statement last read them, for threads that open files. The client's lock
  // guards them.
  Arena arena;
  HubSettings *settings;
} HubStore;

void hub_store_init(HubStore *store, Segments *segments);
void hub_store_destroy(HubStore *store);
