// The elements of an XML document, by expat. It is loaded at the first call, so that a local query
// doesn't pay for it. Any thread may call it.
#pragma once

#include "base/error.h"

// Called as each element ends. `path` is like "/Error/Code". `text` is what follows its last child,
// or all of its text if it has none. Neither outlasts the call.
typedef bool XmlVisitor(void *context, Text path, Text text, Error *error);

// Refuses a DOCTYPE, so that there are no entities to expand or to fetch.
bool xml_visit(Text document, XmlVisitor *visit, void *context, Error *error);
