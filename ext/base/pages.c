#include "base/pages.h"

#include <sys/mman.h>

#include "base/bounds.h"

enum { HUGE_PAGE_BYTES = 2 * MIB };

void ask_for_huge_pages(char *memory, size_t size) {
#ifdef MADV_HUGEPAGE
  size_t skipped = -(uintptr_t)memory % HUGE_PAGE_BYTES;
  if (size >= skipped + HUGE_PAGE_BYTES)
    madvise(memory + skipped, (size - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#else
  (void)memory;
  (void)size;
#endif
}
