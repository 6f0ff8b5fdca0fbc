#include "core/os/system.h"

#include "core/base/alloc.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

const uf_platform_names uf_platform = {
    .library_prefix = "lib",
    .library_suffix = ".so",
    .list_separator = ":",
    .library_path_variable = "LD_LIBRARY_PATH",
    .vulkan_loader = "libvulkan.so.1",
    .validation_source = "Debian's package is vulkan-validationlayers",
    .viewer_source =
        "build with -DUNFUSE_VIEWER=ON, which needs SDL2, SDL2_ttf, fontconfig and libpng",
};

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
