// The slots of buffers and backends that move bytes.
#include "capture/ggml/shim.h"

// `count` rows of `size` bytes, from `offset` in a tensor.
typedef struct rows {
    size_t offset, size, count, tensor_stride, data_stride;
} rows;

// Begins a transfer on `backend`, or on a buffer. True if it is to be recorded.
static bool begin(gg_backend *backend, uint32_t *outer)
{
    bool recorded = shim_depth == 0 && rec_active();
    if (recorded)
        shim_arrive();
    *outer = shim_enter(backend);
    if (recorded && backend)
        REC_LOCKED
            shim_find(backend)->work++;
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

static void settle(void *context)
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
static uf_range catch_up(gg_backend *backend, const gg_tensor *tensor, size_t offset, size_t size)
{
    source from = {backend, tensor, {0}};
    uf_event event = {0};
    REC_LOCKED {
        from.whole = shim_range(tensor);
        event = event_of(UF_EVENT_READ, NULL, tensor, offset, UF_MIN(size, from.whole.size));
    }
    rec_catch_up(&event, event.range, &(rec_source){settle, fetch, &from});
    return from.whole;
}

// Within a graph, bytes that come from a host buffer or go to one are the scheduler's copies: a
// replay has to compute them, not be told them.
static uint32_t begin_set(gg_backend *backend, const gg_tensor *tensor, const void *data, rows part)
{
    uint32_t outer;
    if (begin(backend, &outer))
        REC_LOCKED
            for (size_t i = 0; i < part.count; i++) {
                size_t offset = part.offset + i * part.tensor_stride;
                const char *bytes = (const char *)data + i * part.data_stride;
                uf_event event = event_of(UF_EVENT_COPY, backend, tensor, offset, part.size);
                event.other = rec_self.in_graph ? rec_locate(bytes, part.size) : (uf_range){0};
                if (event.other.buffer)
                    rec_change(&event);
                else
                    rec_write(&event, offset, bytes);
            }
    return outer;
}

static uint32_t begin_get(gg_backend *backend, const gg_tensor *tensor, void *data, rows part)
{
    uint32_t outer;
    bool recorded = begin(backend, &outer);
    for (size_t i = 0; recorded && i < part.count; i++) {
        size_t offset = part.offset + i * part.tensor_stride;
        const char *bytes = (const char *)data + i * part.data_stride;
        catch_up(backend, tensor, offset, part.size);
        REC_LOCKED {
            uf_event event = event_of(UF_EVENT_COPY, backend, tensor, offset, part.size);
            uf_range from = event.range, to = rec_locate(bytes, part.size);
            bool copy = rec_self.in_graph && to.buffer;
            event.range = copy ? to : from;
            event.other = copy ? from : to;
            if (copy)
                rec_change(&event);
            else
                rec_read(&event, bytes);
        }
    }
    return outer;
}

static void end_waiting_get(uint32_t outer)
{
    if (shim_leave(outer))
        REC_LOCKED
            rec_complete_reads(0, UINT64_MAX);
}

static uint32_t begin_copy(gg_backend *reader, gg_backend *backend, const gg_tensor *from,
                           const gg_tensor *to, uf_event *event)
{
    uint32_t outer;
    if (begin(backend, &outer)) {
        uf_range range = catch_up(reader, from, 0, SIZE_MAX);
        REC_LOCKED {
            *event = event_of(UF_EVENT_COPY, backend, to, 0, range.size);
            event->other = range;
            rec_self.announced = event;
        }
    }
    return outer;
}

static bool end_copy(uint32_t outer, bool accepted)
{
    if (shim_leave(outer)) {
        if (accepted)
            REC_LOCKED
                rec_emit_announced();
        rec_self.announced = NULL;
    }
    return accepted;
}

// Buffers.

static void buffer_memset(gg_buffer *buffer, gg_tensor *tensor, uint8_t value, size_t offset,
                          size_t size)
{
    uint32_t outer;
    if (begin(NULL, &outer))
        REC_LOCKED {
            uf_event event = event_of(UF_EVENT_WRITE, NULL, tensor, offset, size);
            event.data = (uf_data){.kind = UF_BYTES_FILL, .fill = value};
            rec_change(&event);
        }
    SHIM_ORIGINAL(buffer, buffer.memset, buffer_memset)(buffer, tensor, value, offset, size);
    shim_leave(outer);
}

static void buffer_clear(gg_buffer *buffer, uint8_t value)
{
    uint32_t outer;
    if (begin(NULL, &outer))
        REC_LOCKED
            rec_change(&(uf_event){
                .kind = UF_EVENT_WRITE,
                .range = {shim_find(buffer)->id, 0, shim_ggml.abi.backend_buffer_get_size(buffer)},
                .data = {.kind = UF_BYTES_FILL, .fill = value}});
    SHIM_ORIGINAL(buffer, buffer.clear, buffer_clear)(buffer, value);
    shim_leave(outer);
}

static void buffer_set(gg_buffer *buffer, gg_tensor *tensor, const void *data, size_t offset,
                       size_t size)
{
    uint32_t outer = begin_set(NULL, tensor, data, (rows){offset, size, 1, 0, 0});
    SHIM_ORIGINAL(buffer, buffer.set, buffer_set)(buffer, tensor, data, offset, size);
    shim_leave(outer);
}

static void buffer_get(gg_buffer *buffer, const gg_tensor *tensor, void *data, size_t offset,
                       size_t size)
{
    uint32_t outer = begin_get(NULL, tensor, data, (rows){offset, size, 1, 0, 0});
    SHIM_ORIGINAL(buffer, buffer.get, buffer_get)(buffer, tensor, data, offset, size);
    end_waiting_get(outer);
}

#define ROWS_PARAMETERS                                                                            \
    size_t offset, size_t size, size_t count, size_t tensor_stride, size_t data_stride
#define ROWS offset, size, count, tensor_stride, data_stride

static void buffer_set_rows(gg_buffer *buffer, gg_tensor *tensor, const void *data, ROWS_PARAMETERS)
{
    uint32_t outer = begin_set(NULL, tensor, data, (rows){ROWS});
    SHIM_ORIGINAL(buffer, buffer.set_2d, buffer_set_rows)(buffer, tensor, data, ROWS);
    shim_leave(outer);
}

static void buffer_get_rows(gg_buffer *buffer, const gg_tensor *tensor, void *data, ROWS_PARAMETERS)
{
    uint32_t outer = begin_get(NULL, tensor, data, (rows){ROWS});
    SHIM_ORIGINAL(buffer, buffer.get_2d, buffer_get_rows)(buffer, tensor, data, ROWS);
    end_waiting_get(outer);
}

static bool buffer_copy(gg_buffer *buffer, const gg_tensor *from, gg_tensor *to)
{
    uf_event event;
    uint32_t outer = begin_copy(NULL, NULL, from, to, &event);
    return end_copy(outer, SHIM_ORIGINAL(buffer, buffer.copy, buffer_copy)(buffer, from, to));
}

shim_watch *shim_watch_buffer(gg_buffer *buffer, uint32_t scratch, rec_origin origin)
{
    const gg_abi *ggml = &shim_ggml.abi;
    shim_watch *watch = shim_find_current(buffer);
    if (watch || !buffer || ggml->backend_buffer_get_size(buffer) == 0)
        return watch;
    // A call that was bound inside ggml can free a buffer behind our back.
    watch = shim_find(buffer);
    if (watch && watch->probe_hook == (uf_function)buffer_clear)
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
        SHIM_PATCH(buffer.memset, buffer_memset),   SHIM_PATCH(buffer.set, buffer_set),
        SHIM_PATCH(buffer.get, buffer_get),         SHIM_PATCH(buffer.set_2d, buffer_set_rows),
        SHIM_PATCH(buffer.get_2d, buffer_get_rows), SHIM_PATCH(buffer.copy, buffer_copy),
        SHIM_PATCH(buffer.clear, buffer_clear),
    };
    watch = shim_watch_object(buffer, patches, UF_COUNT(patches));
    watch->id = id;
    watch->base = (uintptr_t)base;
    return watch;
}

bool shim_fetch(const gg_tensor *tensor, uint64_t offset, uint64_t size, void *bytes)
{
    gg_buffer *buffer = tensor->root ? tensor->root->buffer : tensor->buffer;
    uf_function get = buffer ? *gg_slot(buffer, shim_ggml.abi.offsets.buffer.get) : NULL;
    if (!get)
        return false;
    uint32_t outer = shim_enter(NULL);
    ((__typeof__(&buffer_get))get)(buffer, tensor, bytes, offset, size);
    shim_leave(outer);
    return true;
}

// Backends.

static void backend_set(gg_backend *backend, gg_tensor *tensor, const void *data, size_t offset,
                        size_t size)
{
    uint32_t outer = begin_set(backend, tensor, data, (rows){offset, size, 1, 0, 0});
    SHIM_ORIGINAL(backend, backend.set_async, backend_set)(backend, tensor, data, offset, size);
    shim_leave(outer);
}

static void backend_get(gg_backend *backend, const gg_tensor *tensor, void *data, size_t offset,
                        size_t size)
{
    uint32_t outer = begin_get(backend, tensor, data, (rows){offset, size, 1, 0, 0});
    SHIM_ORIGINAL(backend, backend.get_async, backend_get)(backend, tensor, data, offset, size);
    shim_leave(outer);
}

static void backend_set_rows(gg_backend *backend, gg_tensor *tensor, const void *data,
                             ROWS_PARAMETERS)
{
    uint32_t outer = begin_set(backend, tensor, data, (rows){ROWS});
    SHIM_ORIGINAL(backend, backend.set_2d_async, backend_set_rows)(backend, tensor, data, ROWS);
    shim_leave(outer);
}

static void backend_get_rows(gg_backend *backend, const gg_tensor *tensor, void *data,
                             ROWS_PARAMETERS)
{
    uint32_t outer = begin_get(backend, tensor, data, (rows){ROWS});
    SHIM_ORIGINAL(backend, backend.get_2d_async, backend_get_rows)(backend, tensor, data, ROWS);
    shim_leave(outer);
}

static bool backend_copy(gg_backend *reader, gg_backend *backend, const gg_tensor *from,
                         gg_tensor *to)
{
    uf_event event;
    uint32_t outer = begin_copy(reader, backend, from, to, &event);
    return end_copy(
        outer, SHIM_ORIGINAL(backend, backend.copy_async, backend_copy)(reader, backend, from, to));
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
