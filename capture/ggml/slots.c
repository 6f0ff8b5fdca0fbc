// The slots of devices, buffer types and backends, apart from transfers.
#include "capture/ggml/shim.h"
#include "core/os/self.h"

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
    const shim_watch *watch = shim_depth++ == 0 ? shim_find(backend) : NULL;
    if (watch)
        rec_self.backend = watch->id;
    return outer;
}

bool shim_leave(uint32_t outer)
{
    rec_self.backend = outer;
    return --shim_depth == 0;
}

bool shim_forward(uf_call *call, const gg_backend *backend)
{
    uint32_t outer = shim_enter(backend);
    uf_call_forward(call);
    return shim_leave(outer);
}

void shim_count_work(gg_backend *backend)
{
    shim_watch *watch = shim_find(backend);
    if (watch)
        watch->work++;
}

bool shim_is_meta(gg_device *device)
{
    return device && shim_ggml.abi.backend_dev_type(device) == GG_DEVICE_META;
}

// Backends.

static void backend_free(uf_call *call)
{
    // Its last wait still goes through its slots, so its entry is left for the next object there.
    const shim_watch *watch = shim_find(shim_pointer(call, 0));
    uint32_t id = watch ? watch->id : 0;
    shim_forward(call, shim_pointer(call, 0));
    if (id)
        REC_LOCKED {
            rec_emit(&(uf_event){.kind = UF_EVENT_SYNC, .backend = id});
            rec_backend_free(id);
            for (size_t i = hmlenu(marks); i-- > 0;)
                if (marks[i].id == id)
                    (void)hmdel(marks, marks[i].key);
        }
}

static void backend_synchronize(uf_call *call)
{
    const gg_backend *backend = shim_pointer(call, 0);
    const shim_watch *watch = shim_find(backend);
    if (!shim_forward(call, backend) || !watch)
        return;
    REC_LOCKED
        rec_sync(watch->id);
    shim_begin_graph_early();
}

static void backend_record_event(uf_call *call)
{
    const gg_backend *backend = shim_pointer(call, 0);
    const shim_watch *watch = shim_find(backend);
    if (shim_forward(call, backend) && watch)
        REC_LOCKED {
            struct mark mark = {shim_pointer(call, 1), backend, watch->id, watch->work,
                                rec_next_read()};
            hmputs(marks, mark);
        }
}

static void backend_optimize(uf_call *call)
{
    const gg_graph *graph = shim_pointer(call, 1);
    int32_t count = graph->node_count;
    gg_tensor **before = NULL;
    if (shim_depth == 0)
        REC_LOCKED
            before = memcpy(uf_alloc((size_t)count, sizeof *before), graph->nodes,
                            (size_t)count * sizeof *before);
    shim_forward(call, shim_pointer(call, 0));
    if (before)
        REC_LOCKED
            shim_note_order(graph, before, (size_t)count);
    free(before);
}

// The private data of the CPU and BLAS backends starts with it.
static const int *thread_count_of(gg_backend *backend)
{
    const int *count = ((const int **)backend)[shim_ggml.slots.backend.context];
    return uf_self_can_read(count) ? count : NULL;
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
    info.observed = rec_observes(info.registry);
    if (!info.observed && strcmp(info.registry, "CUDA") == 0)
        rec_note("ggml's CUDA backend has the CUDA runtime linked statically, so its launches are "
                 "not recorded; build it with -DGGML_STATIC=OFF, and on Windows with CUDA 12");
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
    watch->threads = threads ? thread_count_of(backend) : NULL;
    return watch;
}

// Buffer types.

// Nothing in ggml tells which VkBuffer or CUDA allocation is behind a buffer.
// It is the one made during this call.
static void make_buffer(uf_call *call, rec_origin origin)
{
    if (shim_depth == 0)
        rec_self.device_buffer = 0;
    if (shim_forward(call, NULL))
        REC_LOCKED
            shim_watch_buffer(call->result.pointer, rec_self.device_buffer, origin);
}

static void type_allocate(uf_call *call)
{
    make_buffer(call, REC_ALLOCATED);
}

// The result may be a bundle of buffers, each from an allocation that we record by itself.
static void type_allocate_many(uf_call *call)
{
    gg_tensor *const *tensors = shim_pointer(call, 1);
    if (shim_depth > 0)
        return;
    rec_self.device_buffer = 0;
    gg_buffer *made = uf_call_forward(call).pointer;
    REC_LOCKED
        for (int i = 0; made && i < (int)shim_number(call, 2); i++)
            if (tensors[i]->buffer == made)
                shim_watch_buffer(made, rec_self.device_buffer, REC_ALLOCATED);
}

void shim_watch_buffer_type(gg_buffer_type *type)
{
    const shim_patch patches[] = {SHIM_PATCH(buffer_type.alloc, type_allocate),
                                  SHIM_PATCH(buffer_type.alloc_n, type_allocate_many)};
    if (type && !shim_find_current(type) &&
        !shim_is_meta(shim_ggml.abi.backend_buft_get_device(type)))
        shim_watch_object(type, patches, UF_COUNT(patches));
}

// Devices.

static void device_init(uf_call *call)
{
    gg_backend *backend = uf_call_forward(call).pointer;
    REC_LOCKED
        shim_watch_backend(backend);
}

static void device_type(uf_call *call)
{
    gg_buffer_type *type = uf_call_forward(call).pointer;
    REC_LOCKED
        shim_watch_buffer_type(type);
}

static void device_wrap_memory(uf_call *call)
{
    make_buffer(call, REC_FOUND);
}

// The wait is for all of a backend's work if it has been given none since the event, and else for
// a part.
static void device_wait_for_event(uf_call *call)
{
    const void *key = shim_pointer(call, 1);
    struct mark mark = {0};
    REC_LOCKED
        mark = hmgets(marks, key);
    if (shim_forward(call, mark.backend) && mark.backend)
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
        SHIM_PATCH(device.host_buffer_type, device_type),
        SHIM_PATCH(device.buffer_from_host, device_wrap_memory),
        SHIM_PATCH(device.event_synchronize, device_wait_for_event),
        SHIM_PATCH(device.init, device_init),
    };
    if (device && !shim_find_current(device) && !shim_is_meta(device))
        shim_watch_object(device, patches, UF_COUNT(patches));
}

void shim_device_returned(uf_call *call)
{
    gg_device *device = uf_call_forward(call).pointer;
    REC_LOCKED
        shim_watch_device(device);
}
