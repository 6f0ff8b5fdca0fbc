// What the libFuzzer targets share.
#ifndef UF_FUZZ_H
#define UF_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

// The path of a file in memory that holds these bytes until the next call.
const char *fuzz_file(const void *data, size_t size);

// A trace as an input has no checksums or compression: it is a record for each frame,
// with the frame's kind for its type. Frame number i is put at fuzz_slot(i), so that references
// to it outlast a change in the size of another.
enum { FUZZ_SLOT = 8192, FUZZ_MAX_FRAMES = 64 };

static inline uint64_t fuzz_slot(size_t frame)
{
    return (uint64_t)FUZZ_SLOT * (frame + 1);
}

// The path of such an input as a trace, until the next call. Unless `indexed` it lacks its end
// label, so that a change to the events need not agree with the index.
const char *fuzz_trace_file(const uint8_t *data, size_t size, bool indexed);

#endif
