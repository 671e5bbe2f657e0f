// How memory is laid out, and advice to the kernel about it. Any thread may give that.
#pragma once

#include <stddef.h>

enum { CACHE_LINE = 64 };

// Faulting in fresh memory a small page at a time costs more than reading a file into it.
void ask_for_huge_pages(char *memory, size_t size);
// For memory that will all be written: one call costs far less than a fault for each page.
void populate_pages(char *memory, size_t size);
