// A program without ggml that looks for CUDA in each way, and uses it if it is there.
// usage: prober [LIBCUDART], which is then loaded into the global scope
// With LINKED, it calls the runtime directly too.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int cudaMalloc(void *start, size_t size);
int cudaMemsetAsync(void *target, int value, size_t size, void *stream);
int cudaStreamSynchronize(void *stream);
int cudaFree(void *start);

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
#ifdef LINKED
    char *bytes = NULL;
    int failed = cudaMalloc(&bytes, 8) || cudaMemsetAsync(bytes, 'x', 7, NULL) ||
                 cudaStreamSynchronize(NULL) || puts(bytes) < 0 || cudaFree(bytes);
    printf("%d, and too much gives %d\n", failed, cudaMalloc(&bytes, (size_t)1 << 60));
#endif
    if (argc > 1)
        probe("library", dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL));
    probe("default", RTLD_DEFAULT);
    probe("next", RTLD_NEXT);
    probe("program", dlopen(NULL, RTLD_NOW));
    return 0;
}
