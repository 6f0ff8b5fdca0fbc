#include "core/os/system.h"

#include "core/base/alloc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_THREADS = 64 };

double uf_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int uf_cpu_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

typedef struct share {
    void (*work)(void *context, size_t first, size_t end);
    void *context;
    size_t first, end;
    pthread_t thread;
    bool started;
} share;

static void *run_share(void *argument)
{
    share *s = argument;
    s->work(s->context, s->first, s->end);
    return NULL;
}

void uf_parallel_for(size_t count, void (*work)(void *context, size_t first, size_t end),
                     void *context)
{
    share shares[MAX_THREADS];
    size_t processors = (size_t)uf_cpu_count();
    size_t threads = UF_MIN(count, UF_MIN(processors, UF_COUNT(shares)));
    for (size_t i = 0; i < threads; i++) {
        share *s = &shares[i];
        *s = (share){work, context, .first = count * i / threads, .end = count * (i + 1) / threads};
        s->started = i + 1 < threads && pthread_create(&s->thread, NULL, run_share, s) == 0;
        if (!s->started)
            run_share(s);
    }
    for (size_t i = 0; i < threads; i++)
        if (shares[i].started)
            pthread_join(shares[i].thread, NULL);
}

bool uf_has_terminal(void)
{
    return isatty(STDERR_FILENO);
}

void uf_set_variable(const char *name, const char *value)
{
    setenv(name, value, 1);
}

const void *uf_find_bytes(const void *bytes, size_t size, const void *wanted, size_t wanted_size)
{
    return memmem(bytes, size, wanted, wanted_size);
}

void *uf_library_open(const char *path, uf_error *error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        uf_error_set(error, UF_CANNOT_RUN, "cannot load %s: %s", path, dlerror());
    return library;
}

uf_function uf_library_function(void *library, const char *name)
{
    void *address = dlsym(library, name);
    uf_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}

const char *uf_library_path(uf_function function)
{
    void *address;
    memcpy(&address, &function, sizeof address);
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fname : NULL;
}
