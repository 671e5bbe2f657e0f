#include "kernel/moments.h"

#include "kernel/vector.h"

#define Real float
#define Sum float
#define NAMED(name) rough_##name##_of_floats
#include "kernel/moments_template.h"

#define Real float
#define Sum double
#define NAMED(name) name##_of_floats
#include "kernel/moments_template.h"

#define Real double
#define Sum double
#define NAMED(name) name##_of_doubles
#include "kernel/moments_template.h"
