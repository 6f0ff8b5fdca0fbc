#include "core/os/pages.h"

#include "core/os/windows/win32.h"

#include <inttypes.h>

// Untouched pages take no memory, but Windows counts them against the paging file.
void *uf_pages_alloc(uint64_t size, uf_error *error)
{
    void *pages = VirtualAlloc(NULL, size ? size : 1, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!pages)
        uf_error_set(error, UF_CANNOT_RUN, "cannot reserve %" PRIu64 " bytes of memory: %s", size,
                     win_reason());
    return pages;
}

void uf_pages_free(void *pages, uint64_t size)
{
    (void)size;
    if (pages)
        VirtualFree(pages, 0, MEM_RELEASE);
}
