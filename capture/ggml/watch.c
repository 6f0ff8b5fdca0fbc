// The table from ggml's objects to what their slots held. Entries are reused and never freed, so
// that a search can run beside a change.
#include "capture/ggml/shim.h"

enum { BUCKETS = 1021 };

static _Atomic(shim_watch *) buckets[BUCKETS];

static _Atomic(shim_watch *) *bucket_of(const void *object)
{
    return &buckets[(uintptr_t)object % BUCKETS];
}

static shim_watch *search(shim_watch *watch, const void *object)
{
    while (watch && watch->object != object)
        watch = watch->next;
    return watch;
}

shim_watch *shim_find(const void *object)
{
    return search(*bucket_of(object), object);
}

shim_watch *shim_find_current(void *object)
{
    shim_watch *watch = object ? shim_find(object) : NULL;
    return watch && *gg_slot(object, watch->probe) == watch->probe_hook ? watch : NULL;
}

static shim_watch *take_entry(const void *object)
{
    _Atomic(shim_watch *) *bucket = bucket_of(object);
    shim_watch *watch = shim_find(object);
    watch = watch ? watch : search(*bucket, NULL);
    if (!watch) {
        watch = uf_alloc(1, sizeof *watch);
        watch->next = *bucket;
        *bucket = watch;
    }
    return watch;
}

shim_watch *shim_watch_object(void *object, const shim_patch *patches, size_t count)
{
    shim_watch *watch = take_entry(object);
    watch->id = 0;
    watch->probe = 0;
    watch->probe_hook = *gg_slot(object, 0);
    watch->object = object;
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

void shim_forget(shim_watch *watch)
{
    watch->object = NULL;
}
