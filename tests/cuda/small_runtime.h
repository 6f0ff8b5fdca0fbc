// What made_up.c calls of small_runtime.c.
#ifndef UF_TESTS_CUDA_SMALL_RUNTIME_H
#define UF_TESTS_CUDA_SMALL_RUNTIME_H

#include <stddef.h>

typedef struct dim3 {
    unsigned x, y, z;
} dim3;

// Stands for add<float>(const float *, const float *, float *).
typedef void kernel(unsigned thread, void **arguments);

int cudaGetDeviceCount(int *count);
int cudaMalloc(void *start, size_t size);
int cudaFree(void *start);
int cudaLaunchKernel(kernel *function, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                     void *stream);
int cudaGetLastError(void);

#endif
