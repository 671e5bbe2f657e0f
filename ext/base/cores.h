// How many threads this process can keep busy.
#pragma once

#include <stdint.h>

// The cores that it may run on, or fewer if a container limits its time on them. `*quota` remembers
// that limit, and starts as 0.
uint64_t usable_cores(uint64_t *quota);
