// Protobuf's text format, turned into the binary one by way of protobuf-c's descriptors.
#pragma once

#include "container/message.h"

// Fields that the schema lacks are skipped.
bool prototext_to_binary(File *file, const ProtobufCMessageDescriptor *type, Buffer *out,
                         Error *error);
// Whether the file starts like that type's text: with one of its fields. `head` is its first bytes.
bool prototext_starts(File *file, Text head, const ProtobufCMessageDescriptor *type, bool *starts,
                      Error *error);
// The same, without reading further: true also if `head` is nearly all comments.
bool prototext_may_start(Text head, const ProtobufCMessageDescriptor *type);
