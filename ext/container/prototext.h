// Protobuf's text format, turned into the binary one by way of protobuf-c's descriptors.
#pragma once

#include "container/message.h"

// Fields that the schema lacks are skipped.
bool prototext_to_binary(File *file, const ProtobufCMessageDescriptor *type, Buffer *out,
                         Error *error);
// Whether `head` starts like that type's text: with the name of one of its fields.
bool prototext_starts(Text head, const ProtobufCMessageDescriptor *type);
