// The files of a copy whose tensors have other names than the base's, as the options `dequantize`
// and `add` make them. The base must be safetensors.
#pragma once

#include "format/patch.h"

// Chooses the file that takes the added tensors, once the base's own files are listed.
bool place_additions(PatchJob *patch, Error *error);

// Whether the file must be planned here.
bool is_relisted(const PatchJob *patch, const PatchFile *file);
// Whether it is a shard that held only parts that go. An index then no longer names it.
bool is_emptied(const PatchJob *patch, const PatchFile *file);

bool plan_relisted_file(PatchJob *patch, PatchFile *file, Error *error);
bool plan_relisted_index(PatchJob *patch, PatchFile *file, Error *error);
