// The part of libcudart that the compiler's code calls: kernels, and their launches.
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(misc-unused-parameters, bugprone-reserved-identifier): the interface is CUDA's.

typedef struct dim3 {
    unsigned x, y, z;
} dim3;

typedef struct configuration {
    dim3 grid, block;
    size_t shared_bytes;
    void *stream;
} configuration;

static kernel kernels[1 << 15];
static size_t kernel_count;
static configuration pushed;

SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(cudaFuncSetAttribute)

const void *__cudaRegisterFatBinary(const void *const *wrapper)
{
    return wrapper[1];
}

void __cudaRegisterFunction(const uint8_t *binary, const void *function, const char *name)
{
    if (kernel_count == sizeof kernels / sizeof *kernels)
        abort();
    kernel *made = &kernels[kernel_count++];
    made->function = function;
    made->name = name;
    made->binary = binary;
}

static kernel *find(const void *function)
{
    if ((uintptr_t)function - (uintptr_t)kernels < sizeof kernels)
        return (kernel *)function;
    for (size_t i = 0; i < kernel_count; i++)
        if (kernels[i].function == function)
            return &kernels[i];
    return NULL;
}

int cudaGetKernel(kernel **handle, const void *function)
{
    *handle = find(function);
    return *handle ? SUCCESS : INVALID_VALUE;
}

int __cudaGetKernel(kernel **handle, const void *function)
{
    return cudaGetKernel(handle, function);
}

int cudaFuncGetAttributes(int *attributes)
{
    enum { MOST_THREADS = 6, PTX_VERSION = 8 };
    attributes[MOST_THREADS] = 1024;
    attributes[PTX_VERSION] = 90;
    return SUCCESS;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *count)
{
    *count = 2;
    return SUCCESS;
}

int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void *stream)
{
    pushed = (configuration){grid, block, shared_bytes, stream};
    return SUCCESS;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void **stream)
{
    *grid = pushed.grid;
    *block = pushed.block;
    *shared_bytes = pushed.shared_bytes;
    *stream = pushed.stream;
    return SUCCESS;
}

// The line has every word of the arguments that points into an allocation.
static int launch(const configuration *given, const void *function, void **arguments)
{
    const kernel *launched = stand_in_describe(find(function));
    stand_in_issue("%zu launch %s %u,%u,%u %u,%u,%u %zu", (uintptr_t)given->stream, launched->name,
                   given->grid.x, given->grid.y, given->grid.z, given->block.x, given->block.y,
                   given->block.z, given->shared_bytes);
    for (size_t i = 0; i < launched->count; i++) {
        size_t size = launched->parameters[i].size;
        for (size_t word = 0; size % 8 == 0 && word < size / 8; word++) {
            void *address;
            memcpy(&address, (void **)arguments[i] + word, sizeof address);
            // A small number before padding, where half of an old pointer may lie, is not one.
            if (stand_in_place(address) && (uint32_t)(uintptr_t)address >= 128)
                stand_in_issue(" %s", stand_in_place(address));
        }
    }
    stand_in_issue("\n");
    return SUCCESS;
}

int cudaLaunchKernelExC(const configuration *given, const void *function, void **arguments)
{
    return launch(given, function, arguments);
}

#define LAUNCH(name)                                                                               \
    int name(const void *function, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,   \
             void *stream)                                                                         \
    {                                                                                              \
        return launch(&(configuration){grid, block, shared_bytes, stream}, function, arguments);   \
    }

LAUNCH(cudaLaunchKernel)
LAUNCH(__cudaLaunchKernel)
LAUNCH(cudaLaunchCooperativeKernel)

// NOLINTEND(misc-unused-parameters, bugprone-reserved-identifier)
