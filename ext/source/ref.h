// Refs: text that stands for a tensor. Users may store them, so this grammar must stay readable.
//
//   ref   tensor:NODE
//   NODE  at(FILE,NAME,DTYPE,[SHAPE])    then `,N` for a name's Nth repeat; then `,@` and a
//                                          fingerprint in hex, which older refs lack
//         whole(FILE,NAME,float32,[SHAPE],@FINGERPRINT)    a weight that is stored as several
//         OPERATION(ARGUMENT,...)        as its signature says. An argument is NODE, NODE,...,
//                                          DTYPE, [NUMBERS], [SLICE], AXIS, (JSON) or NUMBER
//   NUMBER  as in JSON, with all its digits, or NaN, Infinity or -Infinity
//
// For example, tensor:cast(transpose(at(model.npz,w,float32,[2,3]),[1,0]),float16).
//
// Within a word, %XX stands for punctuation, control characters and bytes that aren't UTF-8.
#pragma once

#include "model/contents.h"
#include "model/operation.h"
#include "source/catalog.h"

bool is_ref(Text text);
// The ref of a stored tensor.
bool ref_write(Buffer *out, const Tensor *tensor, Error *error);
// The ref of a saved variable's real values.
bool ref_write_variable(Buffer *out, const Variable *variable, Error *error);
// The ref of an operation's result, from the arguments of its SQL function. It is not yet checked.
bool ref_compose(Buffer *out, const Operation *operation, const Text *arguments, int count,
                 Error *error);

// Checks that it is well formed, and that its dtypes and shapes fit. No file is opened.
bool ref_check(Storage *storage, Text text, Error *error);
// The caller holds the one reference to its holder.
Ref *ref_open(Catalog *catalog, Text text, Error *error);
// Builds the ref's tensor in `holder`, which borrows the checkpoints that it needs.
Tensor *ref_build(Checkpoint *holder, Catalog *catalog, Text ref, Error *error);
