#include "replay/engines/builtin/announcer.h"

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

struct uf_announcer {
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

uf_announcer *uf_announcer_open(const char *device, uint64_t alignment)
{
    uf_announcer found = {.alignment = alignment};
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

void uf_announcer_close(uf_announcer *announcer)
{
    if (announcer)
        hmfree(announcer->buffers);
    free(announcer);
}

void uf_announce_alloc(uf_announcer *announcer, const uf_buffer *buffer, uint64_t vulkan,
                       bool filled)
{
    static const unfuse_usage usages[] = {[UF_USAGE_ANY] = UNFUSE_STATE,
                                          [UF_USAGE_WEIGHTS] = UNFUSE_WEIGHTS,
                                          [UF_USAGE_COMPUTE] = UNFUSE_COMPUTE};
    if (!announcer)
        return;
    uint32_t id =
        announcer->buffer_new(&(unfuse_buffer){buffer->size, announcer->alignment, "Vulkan0",
                                               "Vulkan0", usages[buffer->usage], vulkan, 0});
    hmput(announcer->buffers, buffer->id, id);
    if (filled)
        announcer->fill(
            &(unfuse_transfer){.range = {id, 0, buffer->size}, .backend = announcer->backend}, 0);
}

void uf_announce_release(uf_announcer *announcer, uint32_t buffer)
{
    if (!announcer || hmgeti(announcer->buffers, buffer) < 0)
        return;
    announcer->buffer_free(hmget(announcer->buffers, buffer));
    (void)hmdel(announcer->buffers, buffer);
}

static unfuse_type described(uf_type type)
{
    return (unfuse_type){type.name, type.block, type.size};
}

static void begin_graph(uf_announcer *announcer, const uf_step *step)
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
                                     .buffer = hmget(announcer->buffers, own->buffer),
                                     .offset = own->offset};
        // The recorder takes every node with an op as one that runs.
        if (skipped && uf_op_describe(own->op)->class != UF_CLASS_EMPTY)
            tensors[i].op = NULL;
        memcpy(tensors[i].ne, own->ne, sizeof own->ne);
        memcpy(tensors[i].nb, own->nb, sizeof own->nb);
        memcpy(tensors[i].params, own->params, sizeof own->params);
        memcpy(tensors[i].src, own->src, sizeof own->src);
    }
    announcer->graph = graph;
    announcer->graph_number(step->number);
    announcer->graph_begin(&(unfuse_graph){.tensors = tensors,
                                           .tensor_count = graph->tensor_count,
                                           .node_count = graph->node_count,
                                           .program_order = graph->program_order});
    free(tensors);
}

void uf_announce_event(uf_announcer *announcer, const uf_step *step, const uf_event *event)
{
    if (!announcer)
        return;
    announcer->next = (unfuse_transfer){0};
    if (event->kind == UF_EVENT_WRITE || event->kind == UF_EVENT_READ ||
        event->kind == UF_EVENT_COPY)
        announcer->next = (unfuse_transfer){.name = event->name, .type = described(event->type)};
    // The checks know what a cleared cache holds, but only from a fill.
    announcer->filling = event->kind == UF_EVENT_WRITE && event->data.kind == UF_BYTES_FILL;
    if (event->kind == UF_EVENT_BEGIN)
        begin_graph(announcer, step);
    if (event->kind == UF_EVENT_END && announcer->graph) {
        announcer->graph_end(true);
        announcer->graph = NULL;
    }
}

static unfuse_transfer take_transfer(uf_announcer *announcer, uf_range range)
{
    unfuse_transfer transfer = announcer->next;
    announcer->next = (unfuse_transfer){0};
    transfer.range =
        (unfuse_range){hmget(announcer->buffers, range.buffer), range.offset, range.size};
    transfer.backend = announcer->backend;
    return transfer;
}

void uf_announce_write(uf_announcer *announcer, uf_range range, const void *bytes)
{
    if (!announcer)
        return;
    unfuse_transfer transfer = take_transfer(announcer, range);
    if (announcer->filling && range.size)
        announcer->fill(&transfer, *(const uint8_t *)bytes);
    else
        announcer->write(&transfer, bytes);
    announcer->filling = false;
}

void uf_announce_read(uf_announcer *announcer, uf_range range, const void *bytes)
{
    if (!announcer)
        return;
    unfuse_transfer transfer = take_transfer(announcer, range);
    announcer->read(&transfer, bytes);
    announcer->busy = true;
}

void uf_announce_copy(uf_announcer *announcer, uf_range from, uf_range to)
{
    if (!announcer)
        return;
    unfuse_transfer transfer = take_transfer(announcer, to);
    announcer->copy(&transfer, take_transfer(announcer, from).range);
    announcer->busy = true;
}

void uf_announce_idle(uf_announcer *announcer)
{
    if (!announcer || !announcer->busy)
        return;
    announcer->sync(announcer->backend);
    announcer->busy = false;
}

void uf_announce_split(uf_announcer *announcer, const uf_slice *slice)
{
    if (!announcer)
        return;
    announcer->busy = true;
    announcer->in_split = slice->graph == announcer->graph;
    if (announcer->in_split)
        announcer->split_begin(announcer->backend, slice->first, slice->count, 0);
}

void uf_announce_split_end(uf_announcer *announcer, bool ok)
{
    if (announcer && announcer->in_split)
        announcer->split_end(ok);
}
