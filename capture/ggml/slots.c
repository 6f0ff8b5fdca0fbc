// The slots of devices, buffer types and backends, apart from transfers.
#include "capture/ggml/shim.h"

_Thread_local int shim_depth;

// Where a backend stood when it recorded an event.
static struct mark {
    const void *key;
    const gg_backend *backend;
    uint32_t id;
    uint64_t work, next_read;
} * marks;

uint32_t shim_enter(const gg_backend *backend)
{
    uint32_t outer = rec_self.backend;
    if (shim_depth++ == 0 && backend)
        rec_self.backend = shim_find(backend)->id;
    return outer;
}

bool shim_leave(uint32_t outer)
{
    rec_self.backend = outer;
    return --shim_depth == 0;
}

bool shim_is_meta(gg_device *device)
{
    return device && shim_ggml.abi.backend_dev_type(device) == GG_DEVICE_META;
}

// Backends.

static void backend_free(gg_backend *backend)
{
    // Its last wait still goes through its slots, so its entry is left for the next object there.
    uint32_t id = shim_find(backend)->id, outer = shim_enter(backend);
    SHIM_ORIGINAL(backend, backend.free, backend_free)(backend);
    shim_leave(outer);
    REC_LOCKED {
        rec_emit(&(uf_event){.kind = UF_EVENT_SYNC, .backend = id});
        rec_backend_free(id);
        for (size_t i = hmlenu(marks); i-- > 0;)
            if (marks[i].id == id)
                (void)hmdel(marks, marks[i].key);
    }
}

static void backend_synchronize(gg_backend *backend)
{
    uint32_t outer = shim_enter(backend);
    SHIM_ORIGINAL(backend, backend.synchronize, backend_synchronize)(backend);
    if (shim_leave(outer))
        REC_LOCKED
            rec_sync(shim_find(backend)->id);
}

static void backend_record_event(gg_backend *backend, void *event)
{
    uint32_t outer = shim_enter(backend);
    SHIM_ORIGINAL(backend, backend.event_record, backend_record_event)(backend, event);
    if (shim_leave(outer))
        REC_LOCKED {
            const shim_watch *watch = shim_find(backend);
            struct mark mark = {event, backend, watch->id, watch->work, rec_next_read()};
            hmputs(marks, mark);
        }
}

static void backend_optimize(gg_backend *backend, gg_graph *graph, void *options)
{
    gg_tensor **before = NULL;
    if (shim_depth == 0)
        REC_LOCKED
            before = memcpy(uf_alloc((size_t)graph->node_count, sizeof *before), graph->nodes,
                            (size_t)graph->node_count * sizeof *before);
    uint32_t outer = shim_enter(backend);
    SHIM_ORIGINAL(backend, backend.optimize, backend_optimize)(backend, graph, options);
    shim_leave(outer);
    if (before)
        REC_LOCKED
            shim_note_order(graph, before);
    free(before);
}

shim_watch *shim_watch_backend(gg_backend *backend)
{
    shim_watch *watch = shim_find_current(backend);
    if (watch || !backend)
        return watch;
    const gg_abi *ggml = &shim_ggml.abi;
    gg_device *device = ggml->backend_get_device(backend);
    if (shim_is_meta(device))
        return NULL;
    gg_registry *registry = device ? ggml->backend_dev_backend_reg(device) : NULL;
    uf_backend info = {.name = ggml->backend_name(backend),
                       .registry = registry ? ggml->backend_reg_name(registry) : "",
                       .description = device ? ggml->backend_dev_description(device) : ""};
    bool threads = strcmp(info.registry, "CPU") == 0 || strcmp(info.registry, "BLAS") == 0;
    info.host = threads || (device && ggml->backend_dev_type(device) == GG_DEVICE_CPU);
    info.observed = strcmp(info.registry, "Vulkan") == 0 && rec_has_device();
    uint32_t id = rec_backend_new(&info);
    shim_watch_device(device);

    shim_patch patches[SHIM_TRANSFER_PATCHES + 5] = {
        [SHIM_TRANSFER_PATCHES] = SHIM_PATCH(backend.free, backend_free),
        SHIM_PATCH(backend.synchronize, backend_synchronize),
        SHIM_PATCH(backend.event_record, backend_record_event),
        SHIM_PATCH(backend.optimize, backend_optimize),
        SHIM_PATCH(backend.compute, shim_compute),
    };
    shim_transfer_patches(patches);
    watch = shim_watch_object(backend, patches, UF_COUNT(patches));
    watch->id = id;
    watch->host = info.host;
    watch->threads = threads;
    return watch;
}

// Buffer types.

// Nothing in ggml tells which VkBuffer is behind a buffer. It is the one made during this call.
static uint32_t begin_allocation(void)
{
    if (shim_depth == 0)
        rec_self.vulkan_buffer = 0;
    return shim_enter(NULL);
}

static gg_buffer *end_allocation(uint32_t outer, gg_buffer *buffer, rec_origin origin)
{
    if (shim_leave(outer))
        REC_LOCKED
            shim_watch_buffer(buffer, rec_self.vulkan_buffer, origin);
    return buffer;
}

static gg_buffer *type_allocate(gg_buffer_type *type, size_t size)
{
    uint32_t outer = begin_allocation();
    gg_buffer *buffer = SHIM_ORIGINAL(type, buffer_type.alloc, type_allocate)(type, size);
    return end_allocation(outer, buffer, REC_ALLOCATED);
}

void shim_watch_buffer_type(gg_buffer_type *type)
{
    if (type && !shim_find_current(type) &&
        !shim_is_meta(shim_ggml.abi.backend_buft_get_device(type)))
        shim_watch_object(type, (shim_patch[]){SHIM_PATCH(buffer_type.alloc, type_allocate)}, 1);
}

// Devices.

static gg_backend *device_init(gg_device *device, const char *options)
{
    gg_backend *backend = SHIM_ORIGINAL(device, device.init, device_init)(device, options);
    REC_LOCKED
        shim_watch_backend(backend);
    return backend;
}

static gg_buffer_type *watched(gg_buffer_type *type)
{
    REC_LOCKED
        shim_watch_buffer_type(type);
    return type;
}

static gg_buffer_type *device_type(gg_device *device)
{
    return watched(SHIM_ORIGINAL(device, device.buffer_type, device_type)(device));
}

static gg_buffer_type *device_host_type(gg_device *device)
{
    return watched(SHIM_ORIGINAL(device, device.host_buffer_type, device_host_type)(device));
}

static gg_buffer *device_wrap_memory(gg_device *device, void *memory, size_t size, size_t largest)
{
    uint32_t outer = begin_allocation();
    gg_buffer *buffer = SHIM_ORIGINAL(device, device.buffer_from_host,
                                      device_wrap_memory)(device, memory, size, largest);
    return end_allocation(outer, buffer, REC_FOUND);
}

// The wait is for all of a backend's work if it has been given none since the event, and else for
// a part.
static void device_wait_for_event(gg_device *device, void *event)
{
    const void *key = event;
    struct mark mark = {0};
    REC_LOCKED
        mark = hmgets(marks, key);
    uint32_t outer = shim_enter(mark.backend);
    SHIM_ORIGINAL(device, device.event_synchronize, device_wait_for_event)(device, event);
    if (shim_leave(outer) && mark.backend)
        REC_LOCKED {
            if (shim_find(mark.backend)->work == mark.work)
                rec_sync(mark.id);
            else
                rec_sync_partly(mark.id, mark.next_read);
        }
}

void shim_watch_device(gg_device *device)
{
    shim_patch patches[] = {
        SHIM_PATCH(device.buffer_type, device_type),
        SHIM_PATCH(device.host_buffer_type, device_host_type),
        SHIM_PATCH(device.buffer_from_host, device_wrap_memory),
        SHIM_PATCH(device.event_synchronize, device_wait_for_event),
        SHIM_PATCH(device.init, device_init),
    };
    if (device && !shim_find_current(device) && !shim_is_meta(device))
        shim_watch_object(device, patches, UF_COUNT(patches));
}
