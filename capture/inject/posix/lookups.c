// Stands in for dlsym, to see a program ask a module for ggml's entry point. Every other look-up
// jumps straight on, since dlsym's answer depends on who calls it.
//
// A sanitizer calls this before it is ready, so there is no call to the string functions.
#include "capture/inject/lookups.h"

#include <dlfcn.h>

static bool is_module_entry(const char *name)
{
    const char *wanted = "ggml_backend_init";
    while (*wanted && *name == *wanted)
        name++, wanted++;
    return *name == *wanted;
}

static void look_up(uf_call *call)
{
    static _Atomic(void *) real;
    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    call->target = (uf_word){.pointer = real}.function;
    const void *library = uf_call_argument(call, 0).pointer;
    const char *name = uf_call_argument(call, 1).pointer;
    if (library != RTLD_DEFAULT && library != RTLD_NEXT && name && is_module_entry(name))
        uf_module_entry_wanted(call);
}

UF_THUNK_VARIABLE static uf_thunk dlsym_hook = {look_up, NULL};
UF_EXPORT_THUNK(dlsym, dlsym_hook);
