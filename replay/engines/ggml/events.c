// Transfers and waits with their recorded timing: one added wait could hide a race.
#include "core/base/text.h"
#include "replay/engines/ggml/internal.h"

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

static void write_event(uf_ggml_engine *engine, const uf_event *event, const void *bytes)
{
    if (event->async)
        uf_ggml_sync(engine, event->backend);
    uf_ggml_invalidate_repacked(engine, event->range.buffer);
    if (fill_event(engine, event))
        return;
    // The tensor starts where the recorded one did, so that a recording of this run can find it in
    // the model.
    uint64_t skipped = event->data.kind == UF_BYTES_MODEL
                           ? UF_MIN(event->data.model_offset, event->range.offset)
                           : 0;
    uf_range whole = {event->range.buffer, event->range.offset - skipped,
                      event->range.size + skipped};
    engine->build.backend_tensor_set(uf_ggml_raw_tensor(engine, 0, whole, event->name, event->type),
                                     bytes, skipped, event->range.size);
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
    if (rebuilt && engine->build.observe_begin)
        engine->build.observe_begin(&rebuilt->graph, step->graph->program_order, step->number);
    return rebuilt != NULL;
}

// The event of the step's last split if the build's scheduler is to run the step, else NULL.
static const uf_event *rescheduled_at(const uf_ggml_engine *engine, const uf_step *step)
{
    const uf_event *last = NULL;
    if (!engine->setup.options->reschedule || !step->finished)
        return NULL;
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        if (event->kind == UF_EVENT_BEGIN && !event->scheduled)
            return NULL;
        last = event->kind == UF_EVENT_SPLIT ? event : last;
    }
    return last;
}

bool uf_ggml_event(uf_engine *base, const uf_step *step, const uf_event *event, void *bytes,
                   bool *done, uf_error *error)
{
    uf_ggml_engine *engine = (uf_ggml_engine *)base;
    bool bounds = event->kind == UF_EVENT_BEGIN || event->kind == UF_EVENT_END;
    bool by_scheduler = event->kind == UF_EVENT_SPLIT || event->kind == UF_EVENT_COPY ||
                        event->kind == UF_EVENT_SYNC;
    const uf_event *last_split =
        bounds || (by_scheduler && event->in_graph) ? rescheduled_at(engine, step) : NULL;
    *done = true;
    if (last_split)
        return event != last_split || uf_ggml_reschedule(engine, step, error);

    switch (event->kind) {
    case UF_EVENT_WRITE:
        write_event(engine, event, bytes);
        return true;
    case UF_EVENT_READ:
        return read_event(engine, event, bytes, error);
    case UF_EVENT_RESULT:
        await_read(engine, event->serial);
        return true;
    case UF_EVENT_COPY:
        return copy_event(engine, event, error);
    case UF_EVENT_SYNC:
        if (event->async)
            uf_report_note(engine->setup.report,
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
