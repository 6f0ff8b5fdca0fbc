// Transfers and waits with their recorded timing: one added wait could hide a race.
#include "core/base/text.h"
#include "replay/engines/ggml/internal.h"

#include <string.h>

// ggml aborts where a backend cannot, and offers no way to ask.
static bool can_fill(const uf_ggml_engine *engine, gg_buffer *buffer)
{
    const gg_abi *abi = &engine->build.abi;
    const char *type = abi->backend_buft_name(abi->backend_buffer_get_type(buffer));
    return uf_starts_with(type, "CPU") || uf_starts_with(type, "Vulkan") ||
           uf_starts_with(type, "CUDA") || uf_starts_with(type, "ROCm");
}

// A recording that keeps no data must still learn that a state was cleared.
static bool fill_event(uf_ggml_engine *engine, const uf_event *event)
{
    gg_tensor *tensor = uf_ggml_raw_tensor(engine, 0, event->range, event->name, event->type);
    // Vulkan fills whole words only, and not every backend fills at all.
    if (event->data.kind != UF_BYTES_FILL || (event->range.offset | event->range.size) % 4 != 0 ||
        !tensor->buffer || !can_fill(engine, tensor->buffer))
        return false;
    engine->build.backend_tensor_memset(tensor, event->data.fill, 0, event->range.size);
    return true;
}

// The pinned bytes from which the device took an asynchronous upload; buffer 0 if it had others.
static uf_range pinned_source(const uf_ggml_engine *engine, const uf_step *step,
                              const uf_event *upload)
{
    enum { REACH = 4096 };
    uintptr_t at = ((uintptr_t)upload - (uintptr_t)step->events) / sizeof *upload;
    for (size_t i = at; i < (size_t)step->event_count && i - at < REACH; i++) {
        const uf_event *event = &step->events[i];
        for (int32_t k = 0; event->kind == UF_EVENT_SUBMIT && k < event->count; k++) {
            const uf_command *copy = &step->commands[event->first + k];
            if (copy->kind != UF_COMMAND_COPY || copy->range_count != 2 ||
                !uf_range_holds(copy->ranges[1], upload->range) ||
                copy->ranges[0].size != upload->range.size)
                continue;
            const uf_buffer *buffer = uf_find_buffer(engine->catalog, copy->ranges[0].buffer);
            return buffer && buffer->host && !buffer->scratch ? copy->ranges[0] : (uf_range){0};
        }
    }
    return (uf_range){0};
}

// Where to put the bytes of an upload that the backend is to queue as it did then, or NULL.
static void *queued_source(uf_ggml_engine *engine, const uf_step *step, const uf_event *event)
{
    uf_range source = event->async ? pinned_source(engine, step, event) : (uf_range){0};
    const uf_ggml_memory *from = hmgetp_null(engine->memory, source.buffer);
    const uf_ggml_memory *to = hmgetp_null(engine->memory, event->range.buffer);
    const gg_abi *abi = &engine->build.abi;
    if (!from || !to || to->device != uf_ggml_device_for_backend(engine, event->backend) ||
        !abi->backend_buffer_is_host(from->buffer) ||
        !uf_range_holds((uf_range){source.buffer, 0, abi->backend_buffer_get_size(from->buffer)},
                        source))
        return NULL;
    return (char *)abi->backend_buffer_get_base(from->buffer) + source.offset;
}

static bool write_event(uf_ggml_engine *engine, const uf_step *step, const uf_event *event,
                        const void *bytes, uf_error *error)
{
    void *source = queued_source(engine, step, event);
    if (event->async && !source)
        uf_ggml_sync(engine, event->backend);
    uf_ggml_invalidate_repacked(engine, event->range.buffer);
    if (!source && fill_event(engine, event))
        return true;
    if (!source && !event->in_graph && event->data.kind == UF_BYTES_MODEL &&
        uf_ggml_upload_weights(engine, event->range, bytes))
        return true;
    // The tensor starts where the recorded one did, so that a recording of this run can find it in
    // the model.
    uint64_t skipped = event->data.kind == UF_BYTES_MODEL
                           ? UF_MIN(event->data.model_offset, event->range.offset)
                           : 0;
    uf_range whole = {event->range.buffer, event->range.offset - skipped,
                      event->range.size + skipped};
    gg_tensor *tensor = uf_ggml_raw_tensor(engine, 0, whole, event->name, event->type);
    if (!source) {
        engine->build.backend_tensor_set(tensor, bytes, skipped, event->range.size);
        return true;
    }
    uf_ggml_instance *instance = uf_ggml_instance_for(engine, event->backend, error);
    if (!instance)
        return false;
    engine->build.backend_tensor_set_async(instance->backend, tensor,
                                           memcpy(source, bytes, event->range.size), skipped,
                                           event->range.size);
    instance->busy = true;
    return true;
}

static bool read_event(uf_ggml_engine *engine, const uf_event *event, void *bytes, uf_error *error)
{
    const uf_ggml_build *build = &engine->build;
    size_t size = event->range.size;
    gg_tensor *source = uf_ggml_raw_tensor(engine, 0, event->range, event->name, event->type);
    uf_range other = {event->other.buffer, event->other.offset, size};
    gg_tensor *target = other.buffer ? uf_ggml_raw_tensor(engine, 1, other, "", event->type) : NULL;
    uf_ggml_memory *memory = hmgetp_null(engine->memory, event->range.buffer);
    if (!event->async || !memory ||
        memory->device != uf_ggml_device_for_backend(engine, event->backend)) {
        if (event->async)
            uf_ggml_sync(engine, event->backend);
        build->backend_tensor_get(source, bytes, 0, size);
        if (target)
            build->backend_tensor_set(target, bytes, 0, size);
        return true;
    }
    uf_ggml_instance *instance = uf_ggml_instance_for(engine, event->backend, error);
    if (!instance)
        return false;
    bool into_host = target && target->buffer && build->abi.backend_buffer_is_host(target->buffer);
    uf_ggml_pending_read read = {event->backend, event->serial, into_host ? target->data : NULL,
                                 bytes, size};
    build->backend_tensor_get_async(instance->backend, source, into_host ? target->data : bytes, 0,
                                    size);
    instance->busy = true;
    arrput(engine->reads, read);
    return true;
}

static void await_read(uf_ggml_engine *engine, uint64_t serial)
{
    for (size_t i = 0; i < arrlenu(engine->reads); i++)
        if (engine->reads[i].serial == serial)
            uf_ggml_sync(engine, engine->reads[i].backend);
}

static bool copy_event(uf_ggml_engine *engine, const uf_event *event, uf_error *error)
{
    const uf_ggml_build *build = &engine->build;
    uf_type bytes = uf_type_of(UF_TYPE_I8);
    gg_tensor *source = uf_ggml_raw_tensor(engine, 0, event->other, event->name, bytes);
    gg_tensor *target = uf_ggml_raw_tensor(engine, 1, event->range, event->name, bytes);
    uf_ggml_memory *from = hmgetp_null(engine->memory, event->other.buffer);
    gg_device *source_device = from ? from->device : NULL;
    if (event->async && (source_device == engine->cpu ||
                         source_device == uf_ggml_device_for_backend(engine, event->backend))) {
        uf_ggml_instance *instance = uf_ggml_instance_for(engine, event->backend, error);
        if (!instance)
            return false;
        gg_backend *receiver = instance->backend;
        instance->busy = true;
        if (source_device == engine->cpu &&
            !(instance = uf_ggml_instance_for(engine, UF_BACKEND_REFERENCE, error)))
            return false;
        build->backend_tensor_copy_async(instance->backend, receiver, source, target);
        return true;
    }
    if (event->async)
        uf_ggml_sync_all(engine);
    build->backend_tensor_copy(source, target);
    return true;
}

static bool begin_event(uf_ggml_engine *engine, const uf_step *step, uf_error *error)
{
    uf_rebuilt *rebuilt = uf_ggml_placed_graph(engine, step->graph, error);
    if (!rebuilt || !uf_ggml_plan_streams(engine, step, rebuilt, error))
        return false;
    // A backend that looks past the last node finds anything there. Where the program died, that
    // may have been nothing.
    if (!step->finished)
        rebuilt->graph.nodes[rebuilt->graph.node_count] = NULL;
    if (engine->build.observe_begin)
        engine->build.observe_begin(&rebuilt->graph, step->graph->program_order, step->number);
    return true;
}

// The build's scheduler takes over at the last split, or at the end of a graph that never finished.
static bool starts_scheduler(const uf_step *step, const uf_event *event)
{
    if (!step->finished || event->kind != UF_EVENT_SPLIT)
        return !step->finished && event->kind == UF_EVENT_END;
    while (++event < step->events + step->event_count)
        if (event->kind == UF_EVENT_SPLIT)
            return false;
    return true;
}

bool uf_ggml_event(uf_engine *base, const uf_step *step, const uf_event *event, void *bytes,
                   bool *done, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    bool bounds = event->kind == UF_EVENT_BEGIN || event->kind == UF_EVENT_END;
    bool by_scheduler = event->kind == UF_EVENT_SPLIT || event->kind == UF_EVENT_COPY ||
                        event->kind == UF_EVENT_SYNC;
    *done = true;
    if ((bounds || (by_scheduler && event->in_graph)) && engine->setup.options->reschedule &&
        uf_is_scheduled(step))
        return !starts_scheduler(step, event) || uf_ggml_reschedule(engine, step, error);

    switch (event->kind) {
    case UF_EVENT_WRITE:
        return write_event(engine, step, event, bytes, error);
    case UF_EVENT_READ:
        return read_event(engine, event, bytes, error);
    case UF_EVENT_RESULT:
        await_read(engine, event->serial);
        return true;
    case UF_EVENT_COPY:
        return copy_event(engine, event, error);
    case UF_EVENT_SYNC:
        if (event->async)
            uf_report_limit(
                engine->setup.report,
                "where the program waited for events, replay waits for the whole "
                "backend, which can hide a race; 'unfuse check' has the recorded waits");
        uf_ggml_sync(engine, event->backend);
        return true;
    case UF_EVENT_BEGIN:
        return begin_event(engine, step, error);
    case UF_EVENT_END:
        if (engine->build.observe_end)
            engine->build.observe_end();
        return true;
    default:
        *done = false;
        return true;
    }
}
