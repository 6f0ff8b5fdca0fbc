// The way in for a program that links ggml statically. The linker's --wrap sends ggml's calls
// here, and they go on to the capture library if the program runs under `unfuse record`. This file
// is linked into the user's program, so it needs nothing but the C library.
#include "capture/ggml/hooks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.

#define X(result, name, parameters, arguments, verb) result __real_ggml_##name parameters;
GG_HOOKS(X)
#undef X
#define X(result, name, parameters) result ggml_##name parameters;
GG_BASE_FUNCTIONS(X)
GG_SCHEDULER_FUNCTIONS(X)
#undef X

// Their presence tells releases apart.
__attribute__((weak)) void ggml_backend_tensor_set_2d(void);
__attribute__((weak)) void ggml_build_forward_select(void);

static uf_function find_linked(void *context, const char *wanted)
{
    (void)context;
    // clang-format off
    const struct {
        const char *name;
        uf_function function;
    } functions[] = {
#define X(result, name, parameters, arguments, verb) {"ggml_" #name, (uf_function)__real_ggml_##name},
        GG_HOOKS(X)
#undef X
#define X(result, name, parameters) {"ggml_" #name, (uf_function)ggml_##name},
        GG_BASE_FUNCTIONS(X)
        GG_SCHEDULER_FUNCTIONS(X)
        X(void, backend_tensor_set_2d, (void))
        X(void, build_forward_select, (void))
#undef X
    };
    // clang-format on
    for (size_t i = 0; i < UF_COUNT(functions); i++)
        if (strcmp(functions[i].name, wanted) == 0)
            return functions[i].function;
    return NULL;
}

static struct {
#define X(result, name, parameters, arguments, verb) result(*name) parameters;
    GG_HOOKS(X)
#undef X
} next;

static void attach(void)
{
    void *address = dlsym(RTLD_DEFAULT, GG_ATTACH_NAME);
    gg_attach *capture;
    memcpy(&capture, &address, sizeof capture);
    gg_finder find = capture ? capture(find_linked) : NULL;
    find = find ? find : find_linked;
#define X(result, name, parameters, arguments, verb)                                               \
    next.name = (result(*) parameters)find(NULL, "ggml_" #name);
    GG_HOOKS(X)
#undef X
}

static pthread_once_t attached = PTHREAD_ONCE_INIT;

#define X(result, name, parameters, arguments, verb)                                               \
    result __wrap_ggml_##name parameters;                                                          \
    result __wrap_ggml_##name parameters                                                           \
    {                                                                                              \
        pthread_once(&attached, attach);                                                           \
        verb next.name arguments;                                                                  \
    }
GG_HOOKS(X)
#undef X

// NOLINTEND(bugprone-reserved-identifier)
