// One commit of one of the Hub's repositories, and the calls that list it.
//
// For the connection's thread, but for hub_file_url.
#pragma once

#include "io/url.h"
#include "remote/client.h"
#include "remote/hub_settings.h"
#include "remote/hub_tree.h"

typedef struct {
  Client *client;
  HubSettings *settings; // borrowed
  const char *api;       // the URL that its calls start with
  char commit[COMMIT_BYTES];
  HubTree tree;
} HubRepository;

// Fails, saying how to spell it, unless the name is a repository's.
bool hub_check_name(HubName name, Error *error);
// The same for every spelling of one revision of one repository.
const char *hub_revision_url(const HubSettings *settings, HubName name, Arena *arena, Error *error);
const char *hub_file_url(const HubSettings *settings, HubName name, const char *commit,
                         Arena *arena, Error *error);

// Asks which commit the name's revision is now, and keeps to that. It lives in `arena`.
HubRepository *hub_repository_open(Client *client, HubSettings *settings, HubName name,
                                   Arena *arena, Error *error);
// `path` is within the repository. `*entry` is NULL if nothing is there.
bool hub_repository_find(HubRepository *repository, Text path, HubEntry **entry, Error *error);
// Fills in the folder's names.
bool hub_repository_list(HubRepository *repository, HubEntry *folder, Error *error);
