// Clock, environment, threads and dynamic loading.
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

// Whether standard error is a terminal.
bool uf_has_terminal(void);
// Sets a variable of our environment, which libraries see from then on.
void uf_set_variable(const char *name, const char *value);
// The first place of `wanted` in `bytes`, or NULL.
const void *uf_find_bytes(const void *bytes, size_t size, const void *wanted, size_t wanted_size);

typedef void (*uf_function)(void);

// Libraries stay loaded until the process ends. NULL on failure.
void *uf_library_open(const char *path, uf_error *error);
// NULL if there is no such function.
uf_function uf_library_function(void *library, const char *name);
// The file that holds a function, or NULL.
const char *uf_library_path(uf_function function);

#endif
