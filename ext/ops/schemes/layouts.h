// How each scheme lays a weight out. The parts that its line in table.c asks for are there.
#pragma once

#include "ops/schemes/draft.h"

bool describe_scaled(Draft *draft, Error *error);
bool describe_packed_integers(Draft *draft, Error *error);
bool describe_nvfp4(Draft *draft, Error *error);
bool describe_mxfp4(Draft *draft, Error *error);
bool describe_mxfp4_experts(Draft *draft, Error *error);
bool describe_gptq(Draft *draft, Error *error);
bool describe_awq(Draft *draft, Error *error);
bool describe_bitsandbytes_4bit(Draft *draft, Error *error);
bool describe_bitsandbytes_8bit(Draft *draft, Error *error);
