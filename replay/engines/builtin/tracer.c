#include "replay/engines/builtin/tracer.h"

#include "capture/unfuse.h"
#include "core/base/containers.h"
#include "core/os/system.h"

#include <string.h>

// The recorder is preloaded, so these are looked up rather than linked.
// clang-format off
#define CALLS(X) \
    X(recording) X(engine) X(backend_new) X(buffer_new) X(buffer_free) X(write) X(fill) X(read) \
    X(copy) X(sync) X(graph_number) X(graph_begin) X(graph_end) X(split_begin) X(split_end)
// clang-format on

struct uf_tracer {
#define X(name) __typeof__(unfuse_##name) *name;
    CALLS(X)
#undef X
    uint32_t backend;
    uint64_t alignment;
    struct {
        uint32_t key, value;
    } * buffers; // our ids to the recorder's
    const uf_graph *graph;
    bool in_split, busy, filling;
    unfuse_transfer next; // its strings last until the transfer is made
};

uf_tracer *uf_tracer_open(const char *device, uint64_t alignment)
{
    uf_tracer found = {.alignment = alignment};
    bool complete = true;
#define X(name)                                                                                    \
    found.name = (__typeof__(found.name))uf_library_function(NULL, "unfuse_" #name);               \
    complete = complete && found.name;
    CALLS(X)
#undef X
    if (!complete || !found.recording())
        return NULL;
    found.engine("unfuse builtin", UF_VERSION, "");
    found.backend = found.backend_new(
        &(unfuse_backend){.name = "Vulkan0", .description = device, .vulkan = true});
    return memcpy(uf_alloc(1, sizeof found), &found, sizeof found);
}

void uf_tracer_close(uf_tracer *tracer)
{
    if (tracer)
        hmfree(tracer->buffers);
    free(tracer);
}

void uf_tracer_alloc(uf_tracer *tracer, const uf_buffer *buffer, uint64_t vulkan, bool filled)
{
    static const unfuse_usage usages[] = {[UF_USAGE_ANY] = UNFUSE_STATE,
                                          [UF_USAGE_WEIGHTS] = UNFUSE_WEIGHTS,
                                          [UF_USAGE_COMPUTE] = UNFUSE_COMPUTE};
    if (!tracer)
        return;
    uint32_t id = tracer->buffer_new(&(unfuse_buffer){buffer->size, tracer->alignment, "Vulkan0",
                                                      "Vulkan0", usages[buffer->usage], vulkan, 0});
    hmput(tracer->buffers, buffer->id, id);
    if (filled)
        tracer->fill(&(unfuse_transfer){.range = {id, 0, buffer->size}, .backend = tracer->backend},
                     0);
}

void uf_tracer_release(uf_tracer *tracer, uint32_t buffer)
{
    if (!tracer || hmgeti(tracer->buffers, buffer) < 0)
        return;
    tracer->buffer_free(hmget(tracer->buffers, buffer));
    (void)hmdel(tracer->buffers, buffer);
}

static unfuse_type described(uf_type type)
{
    return (unfuse_type){type.name, type.block, type.size};
}

static void begin_graph(uf_tracer *tracer, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    unfuse_tensor *tensors = uf_alloc((size_t)graph->tensor_count + 1, sizeof *tensors);
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_tensor *own = &graph->tensors[i];
        bool skipped = i < graph->node_count && !(own->flags & UF_FLAG_COMPUTE);
        tensors[i] = (unfuse_tensor){.name = own->name,
                                     .op = own->op == UF_OP_NONE ? NULL : own->op_name,
                                     .type = described(own->type),
                                     .flags = own->flags & (UNFUSE_INPUT | UNFUSE_OUTPUT),
                                     .uses = own->uses,
                                     .root = own->root,
                                     .buffer = hmget(tracer->buffers, own->buffer),
                                     .offset = own->offset};
        // The recorder takes every node with an op as one that runs.
        if (skipped && uf_op_describe(own->op)->class != UF_CLASS_EMPTY)
            tensors[i].op = NULL;
        memcpy(tensors[i].ne, own->ne, sizeof own->ne);
        memcpy(tensors[i].nb, own->nb, sizeof own->nb);
        memcpy(tensors[i].params, own->params, sizeof own->params);
        memcpy(tensors[i].src, own->src, sizeof own->src);
    }
    tracer->graph = graph;
    tracer->graph_number(step->number);
    tracer->graph_begin(&(unfuse_graph){.tensors = tensors,
                                        .tensor_count = graph->tensor_count,
                                        .node_count = graph->node_count,
                                        .program_order = graph->program_order});
    free(tensors);
}

void uf_tracer_event(uf_tracer *tracer, const uf_step *step, const uf_event *event)
{
    if (!tracer)
        return;
    tracer->next = (unfuse_transfer){0};
    if (event->kind == UF_EVENT_WRITE || event->kind == UF_EVENT_READ ||
        event->kind == UF_EVENT_COPY)
        tracer->next = (unfuse_transfer){.name = event->name, .type = described(event->type)};
    // The checks know what a cleared cache holds, but only from a fill.
    tracer->filling = event->kind == UF_EVENT_WRITE && event->data.kind == UF_BYTES_FILL;
    if (event->kind == UF_EVENT_BEGIN)
        begin_graph(tracer, step);
    if (event->kind == UF_EVENT_END && tracer->graph) {
        tracer->graph_end(true);
        tracer->graph = NULL;
    }
}

static unfuse_transfer take_transfer(uf_tracer *tracer, uf_range range)
{
    unfuse_transfer transfer = tracer->next;
    tracer->next = (unfuse_transfer){0};
    transfer.range = (unfuse_range){hmget(tracer->buffers, range.buffer), range.offset, range.size};
    transfer.backend = tracer->backend;
    return transfer;
}

void uf_tracer_write(uf_tracer *tracer, uf_range range, const void *bytes)
{
    if (!tracer)
        return;
    unfuse_transfer transfer = take_transfer(tracer, range);
    if (tracer->filling && range.size)
        tracer->fill(&transfer, *(const uint8_t *)bytes);
    else
        tracer->write(&transfer, bytes);
    tracer->filling = false;
}

void uf_tracer_read(uf_tracer *tracer, uf_range range, const void *bytes)
{
    if (!tracer)
        return;
    unfuse_transfer transfer = take_transfer(tracer, range);
    tracer->read(&transfer, bytes);
    tracer->busy = true;
}

void uf_tracer_copy(uf_tracer *tracer, uf_range from, uf_range to)
{
    if (!tracer)
        return;
    unfuse_transfer transfer = take_transfer(tracer, to);
    tracer->copy(&transfer, take_transfer(tracer, from).range);
    tracer->busy = true;
}

void uf_tracer_idle(uf_tracer *tracer)
{
    if (!tracer || !tracer->busy)
        return;
    tracer->sync(tracer->backend);
    tracer->busy = false;
}

void uf_tracer_split(uf_tracer *tracer, const uf_slice *slice)
{
    if (!tracer)
        return;
    tracer->busy = true;
    tracer->in_split = slice->graph == tracer->graph;
    if (tracer->in_split)
        tracer->split_begin(tracer->backend, slice->first, slice->count, 0);
}

void uf_tracer_split_end(uf_tracer *tracer, bool ok)
{
    if (tracer && tracer->in_split)
        tracer->split_end(ok);
}
