// How a torch tensor that can't be decoded is laid out, so that it can be compared by its bytes.
#pragma once

#include "format/pytorch/storage.h"

// `parts` are the dense tensors that hold its bytes, and `layout` is a sparse tensor's first
// argument or NULL. It gets no `stored_form` if a part's piece has other bytes among its own.
bool torch_set_stored_form(Tensor *tensor, const Pickled *layout, const Tensor *const *parts,
                           size_t count, Error *error);
