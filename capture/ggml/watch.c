// What the slots of ggml's objects held before we replaced them.
#include "capture/ggml/shim.h"

static rec_table watched;

shim_watch *shim_find(const void *object)
{
    return rec_table_find(&watched, object);
}

shim_watch *shim_find_current(void *object)
{
    shim_watch *watch = shim_find(object);
    return watch && *gg_slot(object, watch->probe) == watch->probe_hook ? watch : NULL;
}

shim_watch *shim_watch_object(void *object, const shim_patch *patches, size_t count)
{
    shim_watch *watch = rec_table_take(&watched, object, sizeof *watch);
    watch->id = 0;
    watch->probe = 0;
    watch->probe_hook = *gg_slot(object, 0);

    for (const shim_patch *patch = patches; patch < patches + count; patch++) {
        uf_function *slot = gg_slot(object, patch->offset);
        if (!patch->offset || !*slot)
            continue;
        // If the slot is ours already, so is the entry, and it holds the original.
        if (*slot != patch->hook)
            watch->original[patch->offset / sizeof *slot] = *slot;
        // Another thread may be about to call through the slot.
        __atomic_store_n(slot, patch->hook, __ATOMIC_RELEASE);
        watch->probe = patch->offset;
        watch->probe_hook = patch->hook;
    }
    return watch;
}
