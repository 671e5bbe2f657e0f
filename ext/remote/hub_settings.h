// The Hub's address and the user's token, from where huggingface_hub takes them.
#pragma once

#include "base/arena.h"
#include "remote/request.h"

typedef struct {
  const char *endpoint;     // with no slash at its end
  Text token;               // no `data` if there is none
  const char *token_origin; // the variable or the file that gave it
} HubSettings;

// It fails if the Hub is not to be asked. The settings live in `arena`.
HubSettings *hub_settings_read(Arena *arena, Error *error);
HubSettings *hub_settings_copy(const HubSettings *settings, Arena *arena, Error *error);
// Sends the token, and explains the Hub's refusals. It borrows the settings.
Service hub_service(HubSettings *settings);
