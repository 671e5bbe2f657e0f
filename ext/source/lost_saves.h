// Folders that are named as a run's saves are, but have lost their files.
#pragma once

#include "source/search.h"

// Adds each of the paths that is a folder with files in it, in which the search has found nothing,
// and whose name differs only in its step from that of a save that it has found. Opening one says
// what is wrong, where passing over it would not.
bool search_add_lost_saves(Search *search, const Strings *paths, Error *error);
