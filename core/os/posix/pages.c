#include "core/os/pages.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

void *uf_pages_alloc(uint64_t size, uf_error *error)
{
    void *pages = mmap(NULL, size ? size : 1, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages != MAP_FAILED)
        return pages;
    uf_error_set(error, UF_CANNOT_RUN, "cannot reserve %" PRIu64 " bytes of memory: %s", size,
                 strerror(errno));
    return NULL;
}

void uf_pages_free(void *pages, uint64_t size)
{
    if (pages)
        munmap(pages, size ? size : 1);
}
