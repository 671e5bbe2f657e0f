// Folders that are named as a run's saves are, but have lost their files. To pass over one would
// make an earlier save the latest, unnoticed. So it is given as a checkpoint, and fails when
// opened.
#pragma once

#include "source/search.h"

// The runs that the saves found so far belong to. Start from {.finder = ...}.
typedef struct {
  Finder *finder;
  // Any number counts as a step, as in the choice of a run's latest. Without this, "seed_2" is no
  // save, though "seed_1" holds a model.
  bool takes_any_number;
  NameIndex names;
} Runs;

bool runs_add_save(Runs *runs, Text path, Error *error);
// For a path at which no checkpoint was found: whether it is a folder that is not empty, and whose
// name differs only in its step from that of a save.
bool runs_find_if_lost(const Runs *runs, const char *path, bool *is_lost, Error *error);

// Adds each of the paths that is a lost save of a run that the search has found.
bool search_add_lost_saves(Search *search, const Strings *paths, Error *error);
