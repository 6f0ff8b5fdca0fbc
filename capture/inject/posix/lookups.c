// Stands in for dlsym, to see a program ask a module for ggml's entry point, and so that one
// which probes for CUDA does not find our hooks. Every other look-up jumps straight on, since
// dlsym's answer depends on who calls it.
//
// A sanitizer calls this before it is ready, so there is no call to the string functions.
#include "capture/inject/lookups.h"

#include "capture/inject/posix/imports.h"
#include "core/os/self.h"

#include <dlfcn.h>
#include <link.h>

// What follows `start` in `name`, or NULL.
static const char *after(const char *name, const char *start)
{
    while (*start && *name == *start)
        name++, start++;
    return *start ? NULL : name;
}

static bool is_cuda(const char *name)
{
    return after(name, "cuda") || after(name, "__cuda") || after(name, "cublas") ||
           after(name, "cuMem");
}

// Whether the search goes through the preloaded libraries. Only the program comes before ours.
static bool passes_us(void *library, const void *caller)
{
    Dl_info info;
    struct link_map *map = NULL;
    if (library == RTLD_NEXT)
        dladdr1(caller, &info, (void **)&map, RTLD_DL_LINKMAP);
    else if (library != RTLD_DEFAULT)
        dlinfo(library, RTLD_DI_LINKMAP, &map);
    return library == RTLD_DEFAULT || (map && !map->l_prev);
}

// The answer is the one that the caller would get without us, with its dlerror.
static void hide_hook(uf_call *call, void *library, const char *name)
{
    const void *caller = uf_call_origin(call);
    if (uf_self_holds(caller) || !passes_us(library, caller) ||
        !uf_self_holds(dlsym(RTLD_DEFAULT, name)))
        return;
    uf_function own = library == RTLD_DEFAULT ? uf_import_from_dependency(name, caller) : NULL;
    call->target = NULL;
    call->result.pointer = dlsym(RTLD_NEXT, name);
    if (!call->result.pointer && own) {
        dlerror();
        call->result.function = own;
    }
}

static void look_up(uf_call *call)
{
    static _Atomic(void *) real;
    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    call->target = (uf_word){.pointer = real}.function;
    void *library = uf_call_argument(call, 0).pointer;
    const char *name = uf_call_argument(call, 1).pointer;
    const char *rest = name ? after(name, "ggml_backend_init") : NULL;
    if (library != RTLD_DEFAULT && library != RTLD_NEXT && rest && !*rest)
        uf_module_entry_wanted(call);
    else if (name && is_cuda(name))
        hide_hook(call, library, name);
}

UF_THUNK_VARIABLE static uf_thunk dlsym_hook = {look_up, NULL};
UF_EXPORT_THUNK(dlsym, dlsym_hook);
