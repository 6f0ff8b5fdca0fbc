// Windows counts committed pages against the paging file, touched or not. A range that it refuses
// is only reserved, and committed piece by piece when it is touched.
#include "core/os/pages.h"

#include "core/base/containers.h"
#include "core/os/windows/win32.h"

#include <inttypes.h>

enum { PIECE = 1 << 20 };

static SRWLOCK lock;
static void **reserved;

static LONG WINAPI commit_on_touch(EXCEPTION_POINTERS *exception)
{
    const EXCEPTION_RECORD *fault = exception->ExceptionRecord;
    MEMORY_BASIC_INFORMATION region;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const void *address = (const void *)fault->ExceptionInformation[1];
    if (fault->ExceptionCode != STATUS_ACCESS_VIOLATION ||
        !VirtualQuery(address, &region, sizeof region))
        return EXCEPTION_CONTINUE_SEARCH;
    bool ours = false;
    AcquireSRWLockShared(&lock);
    for (size_t i = 0; i < arrlenu(reserved); i++)
        ours = ours || reserved[i] == region.AllocationBase;
    ReleaseSRWLockShared(&lock);
    return ours && VirtualAlloc(region.BaseAddress, UF_MIN(region.RegionSize, (SIZE_T)PIECE),
                                MEM_COMMIT, PAGE_READWRITE)
               ? EXCEPTION_CONTINUE_EXECUTION
               : EXCEPTION_CONTINUE_SEARCH;
}

static void *reserve(uint64_t size)
{
    static void *handler;
    void *pages = VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_READWRITE);
    if (!pages)
        return NULL;
    AcquireSRWLockExclusive(&lock);
    arrput(reserved, pages);
    handler = handler ? handler : AddVectoredExceptionHandler(TRUE, commit_on_touch);
    ReleaseSRWLockExclusive(&lock);
    return pages;
}

void *uf_pages_alloc(uint64_t size, uf_error *error)
{
    void *pages = VirtualAlloc(NULL, size ? size : 1, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    pages = pages ? pages : reserve(size);
    if (!pages)
        uf_error_set(error, UF_CANNOT_RUN, "cannot reserve %" PRIu64 " bytes of memory: %s", size,
                     win_reason());
    return pages;
}

void uf_pages_free(void *pages, uint64_t size)
{
    (void)size;
    AcquireSRWLockExclusive(&lock);
    for (size_t i = arrlenu(reserved); i-- > 0;)
        if (reserved[i] == pages)
            arrdelswap(reserved, i);
    ReleaseSRWLockExclusive(&lock);
    if (pages)
        VirtualFree(pages, 0, MEM_RELEASE);
}
