// Which ggml is recorded: the first that the program uses, if it is understood.
#include "capture/ggml/shim.h"

#include <stdio.h>

enum { NONE_YET, ADOPTING, DECIDED };

shim_library shim_ggml;
_Thread_local const shim_library *shim_examined;
static atomic_int stage;

// The hook that it cut short has left the thread's state half changed.
static void stop_at_exception(void)
{
    REC_LOCKED
        rec_stop("a C++ exception came out of ggml");
}

static void announce(const char *path)
{
    char remark[160];
    snprintf(remark, sizeof remark,
             "this ggml's backends and buffers have %zu function%s that unfuse does not know, and "
             "whose calls are not recorded",
             shim_ggml.slots.unknown, shim_ggml.slots.unknown == 1 ? "" : "s");
    uf_call_on_exception(stop_at_exception);
    rec_engine(&(uf_build){"ggml", shim_ggml.abi.version(), shim_ggml.abi.commit(), path});
    if (shim_ggml.slots.unknown)
        rec_note(remark);
}

bool shim_examine(shim_library *ggml, gg_finder find, void *context, uf_error *error)
{
    return gg_abi_load(&ggml->abi, find, context, error) &&
           gg_probe(&ggml->abi, find, context, &ggml->slots, error);
}

// Functions are looked up before any thread waits for another: one that is loading a library holds
// the dynamic linker's lock, and may get here too.
static void adopt(gg_finder find, void *context, shim_examiner *examine)
{
    shim_library found = {0};
    uf_error error;
#define X(name, handler) found.hooked.name = find(context, "ggml_" #name);
    GG_HOOKS(X)
#undef X
#define X(result, name, parameters) found.name = (result(*) parameters)find(context, "ggml_" #name);
    GG_SHIM_FUNCTIONS(X)
#undef X
    const char *path = uf_library_path(found.hooked.backend_buffer_free);
    shim_examined = &found;
    bool understood = examine(&found, find, context, &error);
    shim_examined = NULL;
    if (!atomic_compare_exchange_strong(&stage, &(int){NONE_YET}, ADOPTING))
        return;
    shim_ggml = found;
    REC_LOCKED {
        if (!understood)
            rec_decline(path ? path : "the program's ggml", error.message);
        announce(path ? path : "");
    }
    stage = DECIDED;
}

bool shim_adopt(gg_finder find, void *context, shim_examiner *examine)
{
    if (stage == NONE_YET && rec_active())
        adopt(find, context, examine);
    while (stage == ADOPTING)
        ;
    return shim_is_recording();
}

bool shim_is_recording(void)
{
    return stage == DECIDED && rec_active();
}

void shim_note_second_copy(void)
{
    REC_LOCKED
        rec_note(UF_REMARK_SECOND_GGML);
}
