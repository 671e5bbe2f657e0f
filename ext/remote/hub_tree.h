// The files and folders of one commit of a repository, as far as the Hub has listed them.
#pragma once

#include "base/name_index.h"
#include "io/store.h"

typedef struct {
  Text path; // within the repository; empty for its top
  PathKind kind;
  uint64_t size;
  Text version;   // the hash of a file's content
  bool was_named; // by a listing, and not only as a part of a longer path
  bool is_listed;
  Strings names; // in a folder
} HubEntry;

typedef struct {
  Arena *arena; // borrowed; it holds all of the tree
  NameIndex paths;
  LIST(HubEntry *) entries;
  bool has_repeats; // an entry has been named twice
} HubTree;

// It starts with its top, which is not listed.
bool hub_tree_init(HubTree *tree, Arena *arena, Error *error);
// NULL if no listing so far has had it.
HubEntry *hub_tree_find(const HubTree *tree, Text path);
// Adds one page of a folder's listing, which is untrusted. A deep one has all that is below it.
bool hub_tree_add_page(HubTree *tree, const HubEntry *folder, bool is_deep, Text page,
                       Error *error);
// The path of the folder that holds `path`.
Text hub_tree_parent(Text path);
