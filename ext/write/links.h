// A link in a model is copied as what it leads to, so it must not lead to someone else's file.
#pragma once

#include "format/patch.h"

// Where links may lead, resolved: the model's folder, and the blobs of the hub's cache that it is
// in.
typedef struct {
  Snapshot *snapshot;
  Text folder, blobs;
} Home;

bool home_find(Home *home, const PatchJob *patch, const char *folder, Error *error);
// Gives the path with its links resolved, and fails if that is not at home.
const char *home_resolve(const Home *home, const char *path, Error *error);
// The same check, for all the files that the patch has so far. Those whose content has shown them
// to be the checkpoint's may lie anywhere, and so may what lies beside the first.
bool home_check_own_files(const Home *home, const PatchJob *patch, Error *error);
