// libcuda, and the state that the three libraries share.
#include "stand_in.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// NOLINTBEGIN(misc-unused-parameters): the interface is CUDA's.

static struct allocation {
    char *start;
    size_t size;
} allocations[1 << 16];
static size_t allocation_count;

void *stand_in_allocate(size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED || allocation_count == sizeof allocations / sizeof *allocations)
        return NULL;
    allocations[allocation_count++] = (struct allocation){start, size};
    return start;
}

void stand_in_release(const void *start)
{
    for (struct allocation *at = allocations; at < allocations + allocation_count; at++)
        if (start && at->start == start) {
            munmap(at->start, at->size + 1);
            *at = (struct allocation){0};
        }
}

const char *stand_in_place(const void *address)
{
    static char texts[4][48];
    static size_t uses;
    for (size_t i = 0; i < allocation_count; i++) {
        size_t offset = (uintptr_t)address - (uintptr_t)allocations[i].start;
        if (offset < allocations[i].size) {
            char *text = texts[uses++ % 4];
            snprintf(text, sizeof *texts, "%zu+%zu", i, offset);
            return text;
        }
    }
    return NULL;
}

static FILE *capture;
static char *captured;

bool stand_in_issue(const char *format, ...)
{
    static FILE *log;
    if (!log && getenv("TEST_CUDA_LOG"))
        log = fopen(getenv("TEST_CUDA_LOG"), "w");
    va_list arguments;
    va_start(arguments, format);
    if (capture || log)
        vfprintf(capture ? capture : log, format, arguments);
    va_end(arguments);
    return !capture;
}

void stand_in_begin_capture(void)
{
    static size_t size;
    capture = open_memstream(&captured, &size);
}

bool stand_in_is_capturing(void)
{
    return capture != NULL;
}

char *stand_in_end_capture(void)
{
    fclose(capture);
    capture = NULL;
    return captured;
}

SUCCEEDS(cuMemCreate)
SUCCEEDS(cuMemRelease)
SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemUnmap)
SUCCEEDS(cuMemSetAccess)

int cuGetErrorString(int error, const char **text)
{
    *text = "an error of the stand-in";
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "Stand-in %d", device);
    return SUCCESS;
}

// ggml asks only about virtual memory.
int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    *value = !getenv("TEST_CUDA_NO_MAPPING");
    return SUCCESS;
}

int cuMemGetAllocationGranularity(size_t *size)
{
    *size = 2 << 20;
    return SUCCESS;
}

int cuMemAddressReserve(void **start, size_t size)
{
    *start = stand_in_allocate(size);
    return *start ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemAddressFree(const void *start)
{
    stand_in_release(start);
    return SUCCESS;
}

int cuKernelGetName(const char **name, const kernel *handle)
{
    *name = handle->name;
    return getenv("TEST_CUDA_OLD_DRIVER") ? INVALID_VALUE : SUCCESS;
}

int cuKernelGetParamInfo(kernel *handle, size_t index, size_t *offset, size_t *size)
{
    if (index >= stand_in_describe(handle)->count)
        return INVALID_VALUE;
    *offset = handle->parameters[index].offset;
    *size = handle->parameters[index].size;
    return SUCCESS;
}

// For `replay --time`: a millisecond passes between any two events.

int cuEventCreate(size_t *event, unsigned flags)
{
    static size_t made = 1 << 20;
    *event = ++made;
    return SUCCESS;
}

int cuEventElapsedTime(float *milliseconds, size_t start, size_t end)
{
    *milliseconds = 1;
    return start && end ? SUCCESS : INVALID_VALUE;
}

SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuLaunchHostFunc)
SUCCEEDS(cuStreamCreate)
SUCCEEDS(cuStreamDestroy_v2)

// NOLINTEND(misc-unused-parameters)
