// Deciding what each variable is for. docs/roles.md states these rules for users.
#pragma once

#include "model/variable_record.h"

bool assign_roles_by_graph(Checkpoint *checkpoint, Error *error);
// Leaves alone the roles that are already set.
bool assign_roles_by_name(Checkpoint *checkpoint, Error *error);
// TensorFlow saves a hash table as NAME-keys and NAME-values. For one, gives the other; else NULL.
bool hash_table_partner(const Tensor *tensor, Tensor **partner, Error *error);
// Whether a key in a dotted name, such as "optimizer_state_dict", holds an optimizer's state.
bool names_an_optimizer(Text key);
// Whether it is a key that Lightning, mmengine, fairseq or a script puts beside the model's.
bool names_trainer_state(Text key);
