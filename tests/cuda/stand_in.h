// A stand-in for CUDA's driver, runtime and cuBLAS, on which ggml's real CUDA backend runs without
// a GPU. It moves bytes but runs no kernel, so results mean nothing. It serves one thread at a
// time.
//
//   TEST_CUDA_LOG=FILE    gets a line for each command as it would run, and for each wait
//   TEST_CUDA_DEVICES=N   the number of GPUs, otherwise 1
//   TEST_CUDA_NO_MAPPING  no virtual memory, so ggml's pool allocates
//   TEST_CUDA_OLD_DRIVER  kernels are not described, as before CUDA 12.4
#ifndef UF_TESTS_CUDA_STAND_IN_H
#define UF_TESTS_CUDA_STAND_IN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY };
enum { MOST_PARAMETERS = 128 };

// Defines a function that only succeeds, whatever its arguments.
#define SUCCEEDS(name)                                                                             \
    int name(void)                                                                                 \
    {                                                                                              \
        return SUCCESS;                                                                            \
    }

typedef struct kernel {
    const void *function;
    const char *name;
    const uint8_t *binary; // the fat binary that holds it
    bool described;
    size_t count;
    struct {
        size_t offset, size;
    } parameters[MOST_PARAMETERS];
} kernel;

// Reads the parameters from the kernel's PTX, on first use.
const kernel *stand_in_describe(kernel *);

void *stand_in_allocate(size_t size);
void stand_in_release(const void *start);
// As "ALLOCATION+OFFSET", or NULL for pageable memory. It lasts for a few calls.
const char *stand_in_place(const void *address);

// Logs a line, or keeps it if a capture is under way. True if it is to run now.
__attribute__((format(printf, 1, 2))) bool stand_in_issue(const char *format, ...);
void stand_in_begin_capture(void);
bool stand_in_is_capturing(void);
// The lines that were kept, in memory from malloc.
char *stand_in_end_capture(void);

#endif
