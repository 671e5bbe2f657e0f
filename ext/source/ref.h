// Refs: text that stands for a tensor. Users may store them, so this grammar must stay readable.
//
//   ref   tensor:NODE
//   NODE  at(FILE,NAME,DTYPE,[SHAPE])    then `,N` for a name's Nth repeat; then `,@` and a
//                                          fingerprint in hex, which older refs lack
//         cast(NODE,DTYPE)    transpose(NODE)    transpose(NODE,[AXES])    reshape(NODE,[SHAPE])
//         slice(NODE,[SPEC])  concat(NODE,...,AXIS)    mean(NODE,...)
//
// Within a word, %XX stands for punctuation, control characters and bytes that aren't UTF-8.
#pragma once

#include "source/catalog.h"

#define REF_SCHEME "tensor:"

bool is_ref(Text text);
// The ref of a stored tensor.
bool ref_write(Buffer *out, const Tensor *tensor, Error *error);
void ref_add_word(Buffer *out, Text word);

// A checkpoint whose one tensor is the ref's. With no catalog no file is opened, and the result
// only shows that dtypes and shapes fit. The caller releases it.
Checkpoint *ref_open(Snapshot *snapshot, Catalog *catalog, Text ref, Error *error);
// Builds the ref's tensor in `holder`, which borrows the checkpoints that it needs.
Tensor *ref_build(Checkpoint *holder, Catalog *catalog, Text ref, Error *error);
