// The codebooks of GGUF's IQ types. An entry is four or eight neighbouring codes, a signed byte
// each. Any thread may read them once it has called codebooks_prepare.
#pragma once

#include <stdint.h>

typedef struct {
  uint64_t iq1[2048]; // in eighths
  uint64_t iq2_xxs[256], iq2_xs[512], iq2_s[1024];
  uint32_t iq3_xxs[256], iq3_s[512];
} Codebooks;

extern Codebooks codebooks;

void codebooks_prepare(void);
