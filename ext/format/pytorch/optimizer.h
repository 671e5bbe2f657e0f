// An optimizer's state_dict() is {"state": {id: {slot: tensor}}, "param_groups": [group, ...]}. A
// group lists ids in "params" and, if it was made from named parameters, their "param_names". Where
// a library has keyed the state by name, the ids are themselves the names.
#pragma once

#include "format/pytorch/storage.h"

// Gives a SlotRecord to the state of each parameter whose name is recorded. The dict's tensors are
// the checkpoint's from `first` on, and their names have `prefix_size` bytes before "state.". Adds
// the values that it looks at to `n_visits`.
bool torch_note_slots(TorchFile *torch, const Pickled *dict, size_t first, size_t prefix_size,
                      uint64_t *n_visits, Error *error);
