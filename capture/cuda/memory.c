// Devices, and the memory that they can reach.
#include "capture/cuda/observer.h"

#include <stdio.h>

typedef struct region {
    uint64_t start, size;
    uint64_t base;   // the address of its buffer
    uint32_t buffer; // 0 for host memory that was pinned afterwards
} region;

_Thread_local int cuda_ordinal;
static struct {
    int key;
    uint32_t value;
} * devices;
static region *mapped, *reserved;
static uint64_t changes;

void cuda_set_device(const cuda_call *call)
{
    if (cuda_forward(call))
        cuda_ordinal = cuda_int(call, 0);
}

uint32_t cuda_device(void)
{
    return hmget(devices, cuda_ordinal);
}

static int version_of(const cuda_call *call, const char *name)
{
    int (*ask)(int *) = (int (*)(int *))cuda_function(call, name);
    int version = 0;
    return ask && ask(&version) == 0 ? version : 0;
}

// Without the lock.
static void meet_device(const cuda_call *call)
{
    bool known = true;
    REC_LOCKED
        known = cuda_device() != 0;
    if (known)
        return;
    const cuda_api *api = call->api;
    int (*find)(int *, int) = (int (*)(int *, int))cuda_function(call, api->device);
    int (*name_of)(char *, int, int) =
        (int (*)(char *, int, int))cuda_function(call, api->device_name);
    char name[256] = "", driver[96];
    int handle = 0, version = version_of(call, api->driver_version);
    int runtime = version_of(call, api->runtime_version);
    if (!find || !name_of || find(&handle, cuda_ordinal) || name_of(name, sizeof name - 1, handle))
        snprintf(name, sizeof name, "%s device %d", api->registry, cuda_ordinal);
    snprintf(driver, sizeof driver, "%s %d.%d, runtime %d.%d", api->registry, version / 1000,
             version % 1000 / 10, runtime / 1000, runtime % 1000 / 10);
    REC_LOCKED
        if (!cuda_device()) {
            uint32_t id =
                rec_device_new(&(uf_device){.name = name, .driver = driver, .offset_alignment = 1});
            hmput(devices, cuda_ordinal, id);
        }
}

// The newest first: memory whose release was not seen may have been handed out again.
static region *region_at(region *regions, uint64_t address)
{
    for (size_t i = arrlenu(regions); i-- > 0;)
        if (address - regions[i].start < regions[i].size)
            return &regions[i];
    return NULL;
}

bool cuda_is_mapped(uint64_t address)
{
    return region_at(mapped, address) != NULL;
}

uf_range cuda_locate(uint64_t address, uint64_t size)
{
    const region *found = region_at(mapped, address);
    if (found && !found->buffer)
        return rec_locate((uf_word){.number = address}.pointer, size);
    return found && rec_buffer_exists(found->buffer)
               ? (uf_range){found->buffer, address - found->base, size}
               : (uf_range){0};
}

uint64_t cuda_memory_version(void)
{
    return changes + rec_buffers_freed();
}

static void add_mapped(region made)
{
    arrput(mapped, made);
    changes++;
}

void cuda_allocate(const cuda_call *call)
{
    uint64_t size = cuda_number(call, 1);
    if (!cuda_forward(call) || size == 0)
        return;
    uint64_t start = *(const uintptr_t *)cuda_pointer(call, 0);
    meet_device(call);
    REC_LOCKED {
        rec_self.device_buffer = rec_scratch_new(cuda_device(), size);
        // ggml's buffer ends before cudaFree is called, and that call waits.
        rec_buffer_on_free(rec_self.device_buffer, cuda_waited_for_all);
        add_mapped((region){start, size, start, rec_self.device_buffer});
    }
}

void cuda_pin(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED
            add_mapped((region){.start = cuda_number(call, 0), .size = cuda_number(call, 1)});
}

// Before the call, after which another thread may be given the address. The call waits for the
// device.
void cuda_release(const cuda_call *call)
{
    REC_LOCKED {
        const region *found = region_at(mapped, cuda_number(call, 0));
        if (found && found->start == cuda_number(call, 0)) {
            cuda_waited_for_all();
            rec_buffer_free(found->buffer);
            arrdel(mapped, found - mapped);
            changes++;
        }
    }
}

void cuda_reserve(const cuda_call *call)
{
    if (!cuda_forward(call))
        return;
    uint64_t start = *(const uint64_t *)cuda_pointer(call, 0), size = cuda_number(call, 1);
    meet_device(call);
    REC_LOCKED
        arrput(reserved, ((region){.start = start, .size = size}));
}

void cuda_unreserve(const cuda_call *call)
{
    REC_LOCKED
        for (size_t i = arrlenu(reserved); i-- > 0;)
            if (reserved[i].start == cuda_number(call, 0)) {
                rec_buffer_free(reserved[i].buffer);
                arrdel(reserved, i);
            }
}

// A pool reserves far more than it ever maps, and a buffer has one size. So each time that it
// grows, it becomes a new buffer. The old one stays, since work on it may be in flight.
static void grow(region pool, uint64_t start, uint64_t size)
{
    uint64_t end = start + size;
    for (region *part = mapped; part < mapped + arrlen(mapped); part++)
        if (part->base == pool.start)
            end = UF_MAX(end, part->start + part->size);
    add_mapped((region){start, size, pool.start, 0});
    pool.buffer = rec_scratch_new(cuda_device(), end - pool.start);
    arrput(reserved, pool);
    for (region *part = mapped; part < mapped + arrlen(mapped); part++)
        if (part->base == pool.start)
            part->buffer = pool.buffer;
}

void cuda_map(const cuda_call *call)
{
    if (cuda_forward(call))
        REC_LOCKED {
            const region *pool = region_at(reserved, cuda_number(call, 0));
            if (pool)
                grow(*pool, cuda_number(call, 0), cuda_number(call, 1));
        }
}

// One call may undo several mappings, but only whole ones. It waits as cudaFree does.
void cuda_unmap(const cuda_call *call)
{
    REC_LOCKED {
        cuda_waited_for_all();
        for (size_t i = arrlenu(mapped); i-- > 0;)
            if (mapped[i].start - cuda_number(call, 0) < cuda_number(call, 1))
                arrdel(mapped, i);
        changes++;
    }
}
