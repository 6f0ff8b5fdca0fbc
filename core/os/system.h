// Clock, threads and dynamic loading.
#ifndef UF_OS_SYSTEM_H
#define UF_OS_SYSTEM_H

#include "core/base/error.h"

#include <stddef.h>

// Seconds on a clock that never steps back.
double uf_now(void);
int uf_cpu_count(void);
// Calls `work` on disjoint parts [first, end) of [0, count), on all processors, and waits.
void uf_parallel_for(size_t count, void (*work)(void *context, size_t first, size_t end),
                     void *context);

typedef void (*uf_function)(void);

// Libraries stay loaded until the process ends. NULL on failure.
void *uf_library_open(const char *path, uf_error *error);
// NULL if there is no such function.
uf_function uf_library_function(void *library, const char *name);
// The file that holds a function, or NULL.
const char *uf_library_path(uf_function function);

#endif
