// For processes that do much side by side.
#ifndef UF_OS_THREADS_H
#define UF_OS_THREADS_H

#include <stdint.h>

// From now on uf_parallel_for keeps its threads between calls, and they never end. This changes
// speed only. Not for a library inside somebody else's program.
void uf_keep_threads(void);

// How many more bytes of memory we and our children can use without swapping; 0 if unknown.
uint64_t uf_available_memory(void);

#endif
