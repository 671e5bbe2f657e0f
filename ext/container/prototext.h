// Protobuf's text format, turned into the binary one by way of protobuf-c's descriptors.
#pragma once

#include "container/message.h"

// Fields that the schema lacks are skipped.
bool prototext_to_binary(File *file, const ProtobufCMessageDescriptor *type, Buffer *out, Error *error);
// The name of the field with which `head` starts, if it looks like the text format; else empty.
Text prototext_first_field(Text head);
