// What both walks over Flax's tree need: the one for its arrays, and the one for its plain values.
#pragma once

#include "container/msgpack.h"

// Reads a map's key and adds it to `name`: text as it is, and a number as Python spells it.
bool flax_read_key(Stream *stream, Buffer *name, Error *error);
// Reads a value's first token. Orbax wraps a tuple in an extension, which is stepped into.
bool flax_next_value(Stream *stream, int depth, MsgpackToken *token, Error *error);
// Takes the start off a string that stands for an array which is kept elsewhere.
bool flax_take_placeholder(Text *string);
