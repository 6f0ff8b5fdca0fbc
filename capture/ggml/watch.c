// ggml's objects whose slots we have replaced. A hook does not need its object's entry to pass a
// call on, so it works also in a copied table, and whatever has become of the recording.
#include "capture/ggml/shim.h"

static rec_table watched;

shim_watch *shim_find(const void *object)
{
    return rec_table_find(&watched, object);
}

shim_watch *shim_find_current(void *object)
{
    shim_watch *watch = shim_find(object);
    return watch && watch->mark && *shim_slot(object, watch->mark_place) == watch->mark ? watch
                                                                                        : NULL;
}

shim_watch *shim_watch_object(void *object, const shim_patch *patches, size_t count)
{
    shim_watch *watch = rec_table_take(&watched, object, sizeof *watch);
    watch->id = 0;
    watch->is_buffer = false;
    watch->mark = (uf_function)0;
    size_t last = 0;
    for (const shim_patch *patch = patches; patch < patches + count; patch++) {
        uf_function *slot = shim_slot(object, patch->place);
        if (!patch->place || !*slot)
            continue;
        uf_function hook = uf_is_thunk(*slot) ? *slot : uf_thunk_for(patch->handler, *slot);
        if (!hook)
            rec_stop("ggml's objects have more functions than unfuse can follow");
        // Another thread may be about to call through the slot.
        __atomic_store_n(slot, hook, __ATOMIC_RELEASE);
        last = patch->place;
    }
    watch->mark_place = last;
    watch->mark = *shim_slot(object, last);
    return watch;
}
