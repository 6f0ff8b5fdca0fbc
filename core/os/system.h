// Clock, environment, threads and dynamic loading.
#ifndef UF_OS_SYSTEM_H
#define UF_OS_SYSTEM_H

#include "core/base/error.h"

#include <stddef.h>

// For a function that is compiled for several kinds of processor, where the system can choose.
#ifdef _WIN32
#define UF_MULTIVERSION(...)
#else
#define UF_MULTIVERSION(...) __attribute__((target_clones(__VA_ARGS__)))
#endif

// What the system calls things.
typedef struct uf_platform_names {
    const char *library_prefix, *library_suffix;
    const char *list_separator, *library_path_variable;
    const char *vulkan_loader;
    const char *validation_source, *viewer_source; // advice on getting each
} uf_platform_names;

extern const uf_platform_names uf_platform;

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
