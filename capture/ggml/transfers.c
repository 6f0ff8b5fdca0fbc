// The slots of buffers and backends that move bytes.
#include "capture/ggml/shim.h"

// Bytes of a tensor, and where they are in the program's memory.
typedef struct piece {
    const gg_tensor *tensor;
    const char *data;
    size_t offset, size;
} piece;

// Begins a transfer on `backend`, or on a buffer. True if it is to be recorded.
static bool begin(gg_backend *backend, uint32_t *outer)
{
    bool recorded = shim_depth == 0 && rec_active();
    if (recorded)
        shim_begin_graph();
    *outer = shim_enter(backend);
    if (recorded && backend)
        REC_LOCKED
            shim_count_work(backend);
    return recorded;
}

static uf_event event_of(uf_event_kind kind, gg_backend *backend, const gg_tensor *tensor,
                         size_t offset, size_t size)
{
    uf_range whole = shim_range(tensor);
    return (uf_event){.kind = kind,
                      .backend = backend ? rec_self.backend : 0,
                      .async = backend != NULL,
                      .range = {whole.buffer, whole.offset + offset, size},
                      .name = tensor->name,
                      .type = shim_type(tensor)};
}

typedef struct source {
    gg_backend *backend;
    const gg_tensor *tensor;
    uf_range whole;
} source;

static void wait_for_device(void *context)
{
    const source *from = context;
    if (!from->backend)
        return;
    // As a call of the program's, so that the trace knows what has been waited for.
    int depth = shim_depth;
    shim_depth = 0;
    shim_ggml.abi.backend_synchronize(from->backend);
    shim_depth = depth;
}

static bool fetch(void *context, int32_t index, uf_range range, void *bytes)
{
    (void)index;
    const source *from = context;
    return shim_fetch(from->tensor, range.offset - from->whole.offset, range.size, bytes);
}

// A late trace may not have the bytes that are about to be read. Returns where the tensor lies.
static uf_range read_back(gg_backend *backend, const gg_tensor *tensor, size_t offset, size_t size)
{
    source from = {backend, tensor, {0}};
    uf_event event = {0};
    REC_LOCKED {
        from.whole = shim_range(tensor);
        event = event_of(UF_EVENT_READ, NULL, tensor, offset, UF_MIN(size, from.whole.size));
    }
    rec_read_back(&event, event.range, &(rec_source){wait_for_device, fetch, &from});
    return from.whole;
}

// Within a graph, bytes that come from a host buffer or go to one are the scheduler's copies: a
// replay has to compute them, not be told them.
static void record_set(gg_backend *backend, piece part)
{
    REC_LOCKED {
        uf_event event = event_of(UF_EVENT_COPY, backend, part.tensor, part.offset, part.size);
        event.other = rec_self.in_graph ? rec_locate(part.data, part.size) : (uf_range){0};
        if (event.other.buffer)
            rec_change(&event);
        else
            rec_write(&event, part.offset, part.data);
    }
}

static void record_get(gg_backend *backend, piece part)
{
    read_back(backend, part.tensor, part.offset, part.size);
    REC_LOCKED {
        uf_event event = event_of(UF_EVENT_COPY, backend, part.tensor, part.offset, part.size);
        uf_range from = event.range, to = rec_locate(part.data, part.size);
        bool copy = rec_self.in_graph && to.buffer;
        event.range = copy ? to : from;
        event.other = copy ? from : to;
        if (part.tensor->nb[1] && part.offset % part.tensor->nb[1] == 0)
            event.row_length = (uint64_t)part.tensor->ne[0];
        if (copy)
            rec_change(&event);
        else
            rec_read(&event, part.data);
    }
}

// How a slot's arguments, after the object, name the pieces.
typedef enum form {
    SINGLE, // tensor, data, offset, size
    ROWS,   // the same, then a count, the tensor's stride and the data's
    LISTS,  // a list of each of those four, then a count
} form;

static piece piece_of(const uf_call *call, form given, size_t i)
{
    if (given == LISTS)
        return (piece){((gg_tensor **)shim_pointer(call, 1))[i],
                       ((char **)shim_pointer(call, 2))[i], ((size_t *)shim_pointer(call, 3))[i],
                       ((size_t *)shim_pointer(call, 4))[i]};
    piece part = {shim_pointer(call, 1), shim_pointer(call, 2), shim_number(call, 3),
                  shim_number(call, 4)};
    if (given == ROWS) {
        part.offset += i * shim_number(call, 6);
        part.data += i * shim_number(call, 7);
    }
    return part;
}

static void transfer(uf_call *call, bool async, void (*record)(gg_backend *, piece), form given)
{
    gg_backend *backend = async ? shim_pointer(call, 0) : NULL;
    uint32_t outer;
    size_t count = !begin(backend, &outer) ? 0 : given == SINGLE ? 1 : shim_number(call, 5);
    for (size_t i = 0; i < count; i++)
        record(backend, piece_of(call, given, i));
    uf_call_forward(call);
    if (shim_leave(outer) && !async && record == record_get)
        REC_LOCKED
            rec_complete_reads(0, UINT64_MAX);
}

#define TRANSFER(name, async, record, form)                                                        \
    static void name(uf_call *call)                                                                \
    {                                                                                              \
        transfer(call, async, record, form);                                                       \
    }

TRANSFER(buffer_set, false, record_set, SINGLE)
TRANSFER(buffer_get, false, record_get, SINGLE)
TRANSFER(buffer_set_rows, false, record_set, ROWS)
TRANSFER(buffer_get_rows, false, record_get, ROWS)
TRANSFER(buffer_set_many, false, record_set, LISTS)
TRANSFER(buffer_get_many, false, record_get, LISTS)
TRANSFER(backend_set, true, record_set, SINGLE)
TRANSFER(backend_get, true, record_get, SINGLE)
TRANSFER(backend_set_rows, true, record_set, ROWS)
TRANSFER(backend_get_rows, true, record_get, ROWS)

// A backend may decline copies, so they are recorded when they lead to a submission, or else
// when it has accepted them.
static void copy(uf_call *call, gg_backend *reader, gg_backend *backend, gg_tensor *const *from,
                 gg_tensor *const *to, size_t count)
{
    uint32_t outer;
    uf_event *events = NULL;
    bool recorded = begin(backend, &outer);
    for (size_t i = 0; recorded && i < count; i++) {
        uf_range range = read_back(reader, from[i], 0, SIZE_MAX);
        REC_LOCKED {
            arrput(events, event_of(UF_EVENT_COPY, backend, to[i], 0, range.size));
            arrlast(events).other = range;
        }
    }
    if (recorded)
        rec_self.pending_copies = events;
    bool accepted = (uint8_t)uf_call_forward(call).number;
    if (shim_leave(outer)) {
        if (accepted)
            REC_LOCKED
                rec_emit_pending_copies();
        rec_self.pending_copies = NULL;
    }
    arrfree(events);
}

static void buffer_copy(uf_call *call)
{
    gg_tensor *from = shim_pointer(call, 1), *to = shim_pointer(call, 2);
    copy(call, NULL, NULL, &from, &to, 1);
}

static void buffer_copy_many(uf_call *call)
{
    copy(call, NULL, NULL, shim_pointer(call, 1), shim_pointer(call, 2), shim_number(call, 3));
}

static void backend_copy(uf_call *call)
{
    gg_tensor *from = shim_pointer(call, 2), *to = shim_pointer(call, 3);
    copy(call, shim_pointer(call, 0), shim_pointer(call, 1), &from, &to, 1);
}

static void buffer_memset(uf_call *call)
{
    uint32_t outer;
    if (begin(NULL, &outer))
        REC_LOCKED {
            uf_event event = event_of(UF_EVENT_WRITE, NULL, shim_pointer(call, 1),
                                      shim_number(call, 3), shim_number(call, 4));
            event.data = (uf_data){.kind = UF_BYTES_FILL, .fill = (uint8_t)shim_number(call, 2)};
            rec_change(&event);
        }
    uf_call_forward(call);
    shim_leave(outer);
}

static void buffer_clear(uf_call *call)
{
    gg_buffer *buffer = shim_pointer(call, 0);
    uint32_t outer;
    if (begin(NULL, &outer))
        REC_LOCKED {
            const shim_watch *watch = shim_watch_buffer(buffer, 0, REC_FOUND);
            rec_change(&(uf_event){
                .kind = UF_EVENT_WRITE,
                .range = {watch ? watch->id : 0, 0, shim_ggml.abi.backend_buffer_get_size(buffer)},
                .data = {.kind = UF_BYTES_FILL, .fill = (uint8_t)shim_number(call, 1)}});
        }
    uf_call_forward(call);
    shim_leave(outer);
}

shim_watch *shim_watch_buffer(gg_buffer *buffer, uint32_t scratch, rec_origin origin)
{
    const gg_abi *ggml = &shim_ggml.abi;
    shim_watch *watch = shim_find_current(buffer);
    if (watch || !buffer || ggml->backend_buffer_get_size(buffer) == 0)
        return watch;
    // A call that was bound inside ggml can free a buffer behind our back.
    watch = shim_find(buffer);
    if (watch && watch->is_buffer)
        rec_buffer_free(watch->id);

    gg_buffer_type *type = ggml->backend_buffer_get_type(buffer);
    gg_device *device = ggml->backend_buft_get_device(type);
    if (shim_is_meta(device))
        return NULL;
    void *base = ggml->backend_buffer_get_base(buffer);
    uf_buffer info = {.size = ggml->backend_buffer_get_size(buffer),
                      .alignment = ggml->backend_buft_get_alignment(type),
                      .type = ggml->backend_buft_name(type),
                      .device_name = device ? ggml->backend_dev_name(device) : ""};
    uint32_t id =
        rec_buffer_new(&info, scratch, ggml->backend_buffer_is_host(buffer) ? base : NULL, origin);
    shim_watch_buffer_type(type);
    shim_patch patches[] = {
        SHIM_PATCH(buffer.memset, buffer_memset),    SHIM_PATCH(buffer.set, buffer_set),
        SHIM_PATCH(buffer.get, buffer_get),          SHIM_PATCH(buffer.set_2d, buffer_set_rows),
        SHIM_PATCH(buffer.get_2d, buffer_get_rows),  SHIM_PATCH(buffer.copy, buffer_copy),
        SHIM_PATCH(buffer.set_n, buffer_set_many),   SHIM_PATCH(buffer.get_n, buffer_get_many),
        SHIM_PATCH(buffer.copy_n, buffer_copy_many), SHIM_PATCH(buffer.clear, buffer_clear),
    };
    watch = shim_watch_object(buffer, patches, UF_COUNT(patches));
    watch->id = id;
    watch->is_buffer = true;
    watch->base = (uintptr_t)base;
    return watch;
}

bool shim_fetch(const gg_tensor *tensor, uint64_t offset, uint64_t size, void *bytes)
{
    gg_buffer *buffer = tensor->root ? tensor->root->buffer : tensor->buffer;
    size_t get =
        shim_ggml.slots.buffer.get ? shim_ggml.slots.buffer.get : shim_ggml.slots.buffer.get_n;
    if (!buffer || !*shim_slot(buffer, get))
        return false;
    uint32_t outer = shim_enter(NULL);
    shim_ggml.backend_tensor_get(tensor, bytes, offset, size);
    shim_leave(outer);
    return true;
}

void shim_transfer_patches(shim_patch patches[SHIM_TRANSFER_PATCHES])
{
    shim_patch all[SHIM_TRANSFER_PATCHES] = {
        SHIM_PATCH(backend.set_async, backend_set),
        SHIM_PATCH(backend.get_async, backend_get),
        SHIM_PATCH(backend.set_2d_async, backend_set_rows),
        SHIM_PATCH(backend.get_2d_async, backend_get_rows),
        SHIM_PATCH(backend.copy_async, backend_copy),
    };
    memcpy(patches, all, sizeof all);
}
