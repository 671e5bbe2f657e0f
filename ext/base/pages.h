// Advice to the kernel about our memory. Any thread may give it.
#pragma once

#include <stddef.h>

// Faulting in fresh memory a small page at a time costs more than reading a file into it.
void ask_for_huge_pages(char *memory, size_t size);
