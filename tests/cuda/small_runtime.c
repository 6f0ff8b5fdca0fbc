// The least CUDA 12 runtime, for made_up.c with ON_CUDA. It builds for Windows too. Its one kernel
// is a function on the host, which runs at once.
#include "small_runtime.h"

#include <stdlib.h>

// NOLINTBEGIN(misc-unused-parameters): the interface is CUDA's.

enum { INVALID_VALUE = 1 };
static int last_error;

int cudaGetDeviceCount(int *count)
{
    *count = 1;
    return 0;
}

int cudaMalloc(void *start, size_t size)
{
    *(void **)start = malloc(size);
    return 0;
}

int cudaFree(void *start)
{
    free(start);
    return 0;
}

int cudaLaunchKernel(kernel *function, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                     void *stream)
{
    for (unsigned i = 0; i < grid.x * block.x; i++)
        function(i, arguments);
    return 0;
}

int cudaPeekAtLastError(void)
{
    return last_error;
}

int cudaGetLastError(void)
{
    int error = last_error;
    last_error = 0;
    return error;
}

// So that the observer has an error to clear, and has to take its second way.
int cudaGetKernel(void)
{
    return last_error = INVALID_VALUE;
}

int cuKernelGetName(void)
{
    return INVALID_VALUE;
}

int cuKernelGetParamInfo(void)
{
    return INVALID_VALUE;
}

int cudaGetFuncBySymbol(const void **handle, const void *function)
{
    *handle = function;
    return 0;
}

int cuFuncGetName(const char **name, const void *handle)
{
    *name = "_Z3addIfEvPKT_S2_PS0_";
    return 0;
}

int cuFuncGetParamInfo(const void *handle, size_t index, size_t *offset, size_t *size)
{
    *offset = index * sizeof(void *);
    *size = sizeof(void *);
    return index < 3 ? 0 : INVALID_VALUE;
}

// NOLINTEND(misc-unused-parameters)
