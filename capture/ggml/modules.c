// Backends that are loaded as modules. A program may have the rest of ggml linked in, as Ollama
// does, and then a module's entry point is the only way to its objects.
#include "capture/ggml/shim.h"
#include "capture/inject/lookups.h"

static atomic_bool seen;

static void registry_returned(uf_call *call)
{
    gg_registry *registry = uf_call_forward(call).pointer;
    const shim_patch patch = {shim_ggml.slots.registry.device, shim_device_returned};
    REC_LOCKED
        if (registry && !shim_find_current(registry))
            shim_watch_object(registry, &patch, 1);
    seen = true;
}

void uf_module_entry_wanted(uf_call *lookup)
{
    void *module = shim_pointer(lookup, 0);
    uf_function entry = rec_active() ? uf_call_forward(lookup).function : NULL;
    if (!entry || !shim_adopt(uf_library_function, module, shim_examine))
        return;
    if (uf_library_function(module, "ggml_op_name") != (uf_function)shim_ggml.abi.op_name) {
        shim_note_second_copy();
        return;
    }
    uf_function hook = uf_thunk_for(registry_returned, entry);
    lookup->result.function = hook ? hook : entry;
}

bool shim_has_modules(void)
{
    return seen;
}
