#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/bounds.h"

enum { HUGE_PAGE_BYTES = 2 * MIB };

#if defined(MADV_HUGEPAGE) || defined(MADV_POPULATE_WRITE)
// For the whole pages that lie within the memory.
static void advise(char *memory, size_t size, size_t page, int advice) {
  size_t skipped = -(uintptr_t)memory % page;
  if (size >= skipped + page) madvise(memory + skipped, (size - skipped) / page * page, advice);
}
#endif

void ask_for_huge_pages(char *memory, size_t size) {
#ifdef MADV_HUGEPAGE
  advise(memory, size, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#else
  (void)memory;
  (void)size;
#endif
}

void populate_pages(char *memory, size_t size) {
#ifdef MADV_POPULATE_WRITE
  advise(memory, size, (size_t)getpagesize(), MADV_POPULATE_WRITE);
#else
  (void)memory;
  (void)size;
#endif
}
