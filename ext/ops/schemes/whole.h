// A weight that is stored as several tensors, as one tensor of its real values. On the connection's
// thread.
#pragma once

#include "ops/schemes/assembly.h"

// It is float32, has a variable of its own, and is in no listing. If the weight can't be decoded it
// has a flaw that says why. The first call reads the config, and any part that holds settings.
Tensor *assembly_whole(Assembly *assembly, Error *error);

// As tensor_fingerprint, for all the parts and the settings of a whole that has been made.
bool assembly_fingerprint(const Assembly *assembly, uint64_t *fingerprint, Error *error);
