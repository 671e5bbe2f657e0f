// Bob Jenkins's lookup3 hash, with a seed of 0: the checksum of HDF5's newer structures.
#pragma once

#include "base/text.h"

uint32_t lookup3(Text bytes);
