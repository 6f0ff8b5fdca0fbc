// The way in for a program that links ggml statically. The linker's --wrap sends ggml's calls
// here, and they go on to the capture library if the program runs under `unfuse record`. This file
// is linked into the user's program, so it needs nothing but the C library and the thunks.
#include "core/graph/ggml_hooks.h"
#include "core/os/thunk.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.

// Weak, since not every release has every function.
#define HOOKED(name, handler) ONE(name, __real_ggml_##name)
#define TYPED(result, name, parameters) ONE(name, ggml_##name)
#define PROBED(name) ONE(name, ggml_##name)
#define EVERY_FUNCTION                                                                             \
    GG_HOOKS(HOOKED)                                                                               \
    GG_BASE_FUNCTIONS(TYPED)                                                                       \
    GG_LAYOUT_FUNCTIONS(TYPED) GG_SHIM_FUNCTIONS(TYPED) GG_PROBED_FUNCTIONS(PROBED)

#define ONE(name, symbol) __attribute__((weak)) void symbol(void);
EVERY_FUNCTION
#undef ONE

static uf_function find_linked(void *context, const char *wanted)
{
    (void)context;
#define ONE(name, symbol) {"ggml_" #name, symbol},
    static const struct {
        const char *name;
        uf_function function;
    } functions[] = {EVERY_FUNCTION};
#undef ONE
    for (size_t i = 0; i < UF_COUNT(functions); i++)
        if (strcmp(functions[i].name, wanted) == 0)
            return functions[i].function;
    return NULL;
}

typedef struct wrapper {
    uf_thunk thunk;
    uf_function recorded;
} wrapper;

// The capture library tries ggml out, and those calls come through here too.
static _Thread_local bool attaching;
static void attach(void);

static void enter(uf_call *call)
{
    static pthread_once_t attached = PTHREAD_ONCE_INIT;
    if (attaching)
        return;
    pthread_once(&attached, attach);
    uf_function recorded = ((const wrapper *)call->thunk)->recorded;
    call->target = recorded ? recorded : call->target;
}

#define X(name, handler)                                                                           \
    UF_THUNK_VARIABLE static wrapper name##_wrapper = {{enter, __real_ggml_##name}, NULL};         \
    UF_EXPORT_THUNK(__wrap_ggml_##name, name##_wrapper);
GG_HOOKS(X)
#undef X

static void attach(void)
{
    gg_attach *capture =
        (gg_attach *)(uf_word){.pointer = dlsym(RTLD_DEFAULT, GG_ATTACH_NAME)}.function;
    attaching = true;
    gg_finder find = capture ? capture(find_linked) : NULL;
    attaching = false;
#define X(name, handler) name##_wrapper.recorded = find ? find(NULL, "ggml_" #name) : NULL;
    GG_HOOKS(X)
#undef X
}

// NOLINTEND(bugprone-reserved-identifier)
