// What the libFuzzer targets share.
#ifndef UF_FUZZ_H
#define UF_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

// The path of a file in memory that holds these bytes until the next call.
const char *fuzz_file(const void *data, size_t size);

// An input of fuzz_trace is a trace without checksums or compression: a record for each frame,
// with the frame's kind for its type. Frame number i is put at fuzz_slot(i), so that references
// to it outlast a change in the size of another.
enum { FUZZ_SLOT = 8192, FUZZ_MAX_FRAMES = 64 };

static inline uint64_t fuzz_slot(size_t frame)
{
    return (uint64_t)FUZZ_SLOT * (frame + 1);
}

#endif
