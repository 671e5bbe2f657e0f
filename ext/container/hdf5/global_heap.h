// The heap that holds strings of variable length, in collections that are each fetched once.
#pragma once

#include "container/hdf5/file.h"

// `element` is the string's place holder in an attribute. The text lasts until the file is closed.
bool hdf5_heap_text(Hdf5 *file, Fields element, Text *text, Error *error);
