// The names and roles of a Keras checkpoint's variables, in either of Keras's layouts.
#pragma once

#include "format/keras/state.h"

bool keras_add_variables(Checkpoint *checkpoint, Error *error);
