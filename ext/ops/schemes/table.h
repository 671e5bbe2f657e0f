// Every scheme that is recognised.
#pragma once

#include "ops/schemes/scheme.h"

// The first that fits is taken.
extern const Scheme schemes[];
extern const size_t n_schemes;
