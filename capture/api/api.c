// unfuse.h, on the recorder.
#include "capture/recorder/recorder.h"
#include "capture/unfuse.h"
#include "capture/vulkan/layer.h"

_Static_assert(sizeof((unfuse_tensor){0}.src) == sizeof((uf_tensor){0}.src) &&
                   (int)UNFUSE_COMPUTE == UF_USAGE_COMPUTE && (int)UNFUSE_OUTPUT == UF_FLAG_OUTPUT,
               "the public header repeats the model");

// The thread's graph.
static _Thread_local struct {
    uf_arena arena;
    rec_graph *graph;
    int32_t node_count;
    bool ends_on_host;
} current;

static const char *text(const char *given)
{
    return given ? given : "";
}

static void name_engine(const char *name, const char *version, const char *commit)
{
    rec_engine(&(uf_build){name ? name : "unnamed", text(version), text(commit), ""});
}

bool unfuse_recording(void)
{
    return rec_active();
}

void unfuse_engine(const char *name, const char *version, const char *commit)
{
    REC_LOCKED
        name_engine(name, version, commit);
}

uint32_t unfuse_backend_new(const unfuse_backend *backend)
{
    uint32_t id = 0;
    REC_LOCKED
        id = rec_backend_new(&(uf_backend){.name = backend->name,
                                           .registry = backend->vulkan ? "Vulkan"
                                                       : backend->host ? "CPU"
                                                                       : backend->name,
                                           .description = backend->description,
                                           .host = backend->host,
                                           .observed = backend->vulkan});
    return id;
}

uint32_t unfuse_buffer_new(const unfuse_buffer *buffer)
{
    uint32_t id = 0;
    uf_buffer info = {.size = buffer->size,
                      .alignment = buffer->alignment,
                      .type = buffer->type   ? buffer->type
                              : buffer->host ? "CPU"
                                             : "Device",
                      .device_name = buffer->device,
                      .usage = (uf_usage)buffer->usage};
    REC_LOCKED {
        name_engine(NULL, NULL, NULL);
        id = rec_buffer_new(&info, layer_buffer_id(buffer->vulkan), buffer->host, REC_ALLOCATED);
    }
    return id;
}

void unfuse_buffer_free(uint32_t buffer)
{
    REC_LOCKED
        rec_buffer_free(buffer);
}

static uf_range range_of(unfuse_range range)
{
    return (uf_range){range.buffer, range.offset, range.size};
}

static uf_type type_of(unfuse_type type)
{
    return type.name && type.block && type.size ? uf_type_find(type.name, type.block, type.size)
                                                : uf_type_of(UF_TYPE_I8);
}

static uf_event event_of(uf_event_kind kind, const unfuse_transfer *transfer)
{
    return (uf_event){.kind = kind,
                      .backend = transfer->backend,
                      .async = transfer->async,
                      .range = range_of(transfer->range),
                      .name = text(transfer->name),
                      .type = type_of(transfer->type)};
}

void unfuse_write(const unfuse_transfer *transfer, const void *bytes)
{
    uf_event event = event_of(UF_EVENT_WRITE, transfer);
    REC_LOCKED
        rec_write(&event, 0, bytes);
}

void unfuse_fill(const unfuse_transfer *transfer, uint8_t value)
{
    uf_event event = event_of(UF_EVENT_WRITE, transfer);
    event.data = (uf_data){.kind = UF_BYTES_FILL, .fill = value};
    REC_LOCKED
        rec_change(&event);
}

void unfuse_copy(const unfuse_transfer *transfer, unfuse_range source)
{
    uf_event event = event_of(UF_EVENT_COPY, transfer);
    event.other = (uf_range){source.buffer, source.offset, event.range.size};
    REC_LOCKED
        rec_change(&event);
}

void unfuse_read(const unfuse_transfer *transfer, const void *bytes)
{
    uf_event event = event_of(UF_EVENT_READ, transfer);
    REC_LOCKED {
        event.other = rec_locate(bytes, event.range.size);
        rec_read(&event, bytes);
    }
}

void unfuse_sync(uint32_t backend)
{
    REC_LOCKED
        rec_sync(backend);
}

static int32_t checked_index(const unfuse_graph *graph, int32_t index)
{
    if (index < UNFUSE_NO_TENSOR || index >= graph->tensor_count)
        rec_stop("a graph given to unfuse_graph_begin names a tensor that it does not have");
    return index;
}

static uf_tensor tensor_of(uf_arena *arena, const unfuse_graph *graph, int32_t index)
{
    const unfuse_tensor *given = &graph->tensors[index];
    const char *op = given->op ? given->op : "NONE";
    uf_tensor tensor = {.name = uf_arena_text(arena, text(given->name)),
                        .op_name = uf_arena_text(arena, op),
                        .op = uf_op_find(op),
                        .type = type_of(given->type),
                        .flags = given->flags | (index < graph->node_count ? UF_FLAG_COMPUTE : 0),
                        .uses = given->uses,
                        .root = checked_index(graph, given->root),
                        .buffer = given->buffer,
                        .offset = given->offset};
    tensor.family = uf_op_describe(tensor.op)->family;
    tensor.type.name = uf_arena_text(arena, tensor.type.name);
    memcpy(tensor.ne, given->ne, sizeof tensor.ne);
    memcpy(tensor.nb, given->nb, sizeof tensor.nb);
    memcpy(tensor.params, given->params, sizeof tensor.params);
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        tensor.src[slot] =
            index < graph->node_count ? checked_index(graph, given->src[slot]) : UF_NO_TENSOR;
    return tensor;
}

static uf_graph *graph_of(uf_arena *arena, const unfuse_graph *given)
{
    if (given->node_count < 0 || given->node_count > given->tensor_count)
        rec_stop("a graph given to unfuse_graph_begin has more nodes than tensors");
    uf_graph *graph = UF_NEW(arena, uf_graph, 1);
    *graph = (uf_graph){.tensors = UF_NEW(arena, uf_tensor, (size_t)given->tensor_count),
                        .tensor_count = given->tensor_count,
                        .node_count = given->node_count,
                        .program_order = UF_NEW(arena, int32_t, (size_t)given->node_count)};
    for (int32_t i = 0; i < graph->tensor_count; i++)
        graph->tensors[i] = tensor_of(arena, given, i);
    for (int32_t i = 0; i < graph->node_count; i++)
        graph->program_order[i] = given->program_order ? given->program_order[i] : i;
    return graph;
}

static bool fetch(void *context, int32_t tensor, uf_range range, void *bytes)
{
    (void)tensor;
    const unfuse_graph *graph = context;
    return graph->fetch &&
           graph->fetch(graph->context, (unfuse_range){range.buffer, range.offset, range.size},
                        bytes);
}

void unfuse_graph_number(uint64_t number)
{
    REC_LOCKED
        rec_graph_number(number);
}

void unfuse_graph_begin(const unfuse_graph *graph)
{
    unfuse_graph_end(false);
    REC_LOCKED {
        name_engine(NULL, NULL, NULL);
        current.graph = rec_graph_new(&current.arena, graph_of(&current.arena, graph));
        current.node_count = graph->node_count;
    }
    if (current.graph)
        rec_graph_begin(current.graph, false, &(rec_source){NULL, fetch, (void *)graph});
}

void unfuse_split_begin(uint32_t backend, int32_t first, int32_t count, int32_t threads)
{
    REC_LOCKED {
        const uf_backend *known = rec_backend_find(backend);
        if (!current.graph || !known || first < 0 || count < 0 ||
            count > current.node_count - first)
            rec_stop("unfuse_split_begin needs a backend and nodes of the thread's graph");
        current.ends_on_host = known->host;
        rec_split_begin(backend, first, count, threads);
    }
}

void unfuse_split_end(bool ok)
{
    REC_LOCKED
        if (current.graph && rec_self.backend)
            rec_split_end(ok);
}

void unfuse_graph_end(bool ok)
{
    REC_LOCKED
        if (current.graph)
            rec_graph_end(current.graph, false, current.ends_on_host, ok);
    uf_arena_free(&current.arena);
    current.graph = NULL;
    current.ends_on_host = false;
}
