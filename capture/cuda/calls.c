// The library exports the names of the watched calls, and so gets them first.
#include "capture/cuda/observer.h"
#include "capture/inject/imports.h"

static const cuda_api nvidia = {
    .registry = "CUDA",
    .entry = "ggml_backend_cuda_reg",
    .peek_error = "cudaPeekAtLastError",
    .take_error = "cudaGetLastError",
    .driver_version = "cudaDriverGetVersion",
    .runtime_version = "cudaRuntimeGetVersion",
    .device = "cuDeviceGet",
    .device_name = "cuDeviceGetName",
    .kernels = {{"cudaGetKernel", "cuKernelGetName", "cuKernelGetParamInfo"},
                {"cudaGetFuncBySymbol", "cuFuncGetName", "cuFuncGetParamInfo"}},
};

// In the runtime and the driver alike. For a program that refers to a name weakly, and has no CUDA.
enum { NO_DEVICE = 100 };

typedef struct hook {
    uf_thunk exported;
    void (*handler)(const cuda_call *call);
    const cuda_api *api;
    const char *name;
    bool per_thread;
} hook;

static void enter(uf_call *call)
{
    const hook *called = (const hook *)call->thunk;
    call->target = uf_import_target(called->name, uf_call_origin(call));
    if (!call->target)
        call->result.number = NO_DEVICE;
    else if (rec_active())
        called->handler(
            &(cuda_call){call, call->target, called->api, called->name, called->per_thread});
}

#define EXPORT(handler, name, per_thread)                                                          \
    UF_THUNK_VARIABLE static hook hook_##name = {                                                  \
        {enter, NULL}, cuda_##handler, &nvidia, #name, per_thread};                                \
    UF_EXPORT_THUNK(name, hook_##name);
#define EXPORT_NONE(handler, name)
#define EXPORT_PTSZ(handler, name) EXPORT(handler, name##_ptsz, true)
#define EXPORT_PTDS(handler, name) EXPORT(handler, name##_ptds, true)
#define X(handler, suffix, name) EXPORT(handler, name, false) EXPORT_##suffix(handler, name)
CUDA_CALLS(X)
#undef X

uf_function cuda_function(const cuda_call *call, const char *name)
{
    uf_error ignored;
    const char *path = uf_library_path(call->real);
    void *library = path ? uf_library_open(path, &ignored) : NULL;
    uf_function function = library ? uf_library_function(library, name) : NULL;
    library = function ? NULL : uf_self_find_library(name, uf_call_origin(call->raw));
    return library ? uf_library_function(library, name) : function;
}

static bool defines(const char *path, const char *name, const void *caller)
{
    void *library = uf_self_find_library(name, caller);
    const char *found = library ? uf_library_path(uf_library_function(library, name)) : NULL;
    return found && strcmp(found, path) == 0;
}

// A program that has ggml linked in exports neither name.
static bool is_from_backend(const cuda_call *call)
{
    uf_word caller = {.pointer = (void *)uf_call_origin(call->raw)};
    const char *path = uf_library_path(caller.function);
    if (!path)
        return false;
    uf_arena arena = {0};
    const char *program = uf_self_arguments(&arena)[0];
    bool found = defines(path, call->api->entry, caller.pointer) ||
                 defines(path, "ggml_backend_init", caller.pointer) ||
                 (program && strcmp(path, program) == 0 &&
                  !uf_self_find_library(call->api->entry, caller.pointer));
    uf_arena_free(&arena);
    return found;
}

// ggml's backend starts by counting devices. Where that call is not seen, its runtime is linked
// statically, also if another library of the program has a shared one.
void cuda_count_devices(const cuda_call *call)
{
    if (is_from_backend(call))
        REC_LOCKED {
            rec_observe(call->api->registry);
            cuda_forget_kernels();
        }
}
