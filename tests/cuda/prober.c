// A program without ggml that looks for CUDA in each way, and uses it if it is there.
// usage: prober [LIBCUDART], which is then loaded into the global scope
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void probe(const char *way, void *library)
{
    dlerror();
    void *address = dlsym(library, "cudaMalloc"), *memory = NULL;
    printf("%s: %s", way, dlerror() ? "error" : "no error");
    Dl_info info;
    int (*allocate)(void **, size_t);
    memcpy(&allocate, &address, sizeof allocate);
    if (address && dladdr(address, &info))
        printf(", in %s, gives %d", strrchr(info.dli_fname, '/') + 1, allocate(&memory, 64));
    puts(memory ? ", with memory" : "");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        probe("library", dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL));
    probe("default", RTLD_DEFAULT);
    probe("next", RTLD_NEXT);
    probe("program", dlopen(NULL, RTLD_NOW));
    return 0;
}
