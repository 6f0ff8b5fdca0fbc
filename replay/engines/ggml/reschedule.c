// Hands a graph, in program order, to the build's own scheduler, optimiser and allocator.
//
// Only what lay in compute buffers is placed anew. Inputs are fetched from their recorded places
// and results put back there, so the events around the graph need not change.
#include "replay/engines/ggml/internal.h"

#include <string.h>

enum { MOST_BACKENDS = 16 };

// Serves one graph for as long as that repeats. An allocator's plan depends on its past, which a
// trace does not hold; starting afresh at least makes the layout a function of the graph.
typedef struct uf_ggml_rescheduler {
    gg_scheduler *scheduler;
    uint32_t backends[MOST_BACKENDS]; // recorded ids in order of priority; the last is a CPU
    int backend_count;
    uint64_t graph;
} uf_ggml_rescheduler;

static bool is_in_compute_buffer(const uf_ggml_engine *engine, const uf_tensor *tensor)
{
    const uf_buffer *buffer = uf_find_buffer(engine->catalog, tensor->buffer);
    return !buffer || buffer->usage == UF_USAGE_COMPUTE;
}

static void add_backend(uf_ggml_rescheduler *wanted, uint32_t backend)
{
    for (int known = 0; known < wanted->backend_count; known++)
        if (wanted->backends[known] == backend)
            return;
    if (wanted->backend_count < MOST_BACKENDS - 1)
        wanted->backends[wanted->backend_count++] = backend;
}

static bool has_device(uf_ggml_engine *engine, const uf_ggml_rescheduler *r, gg_device *device)
{
    for (int i = 0; i < r->backend_count; i++)
        if (uf_ggml_device_for_backend(engine, r->backends[i]) == device)
            return true;
    return device == engine->cpu;
}

static bool holds_a_tensor(uf_ggml_engine *engine, const uf_graph *graph, gg_device *device)
{
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_buffer *buffer = uf_find_buffer(engine->catalog, graph->tensors[i].buffer);
        if (buffer && uf_ggml_device_for_buffer(engine, buffer) == device)
            return true;
    }
    return false;
}

static void list_backends(uf_ggml_engine *engine, const uf_step *step, uf_ggml_rescheduler *wanted)
{
    uint32_t cpu = UF_BACKEND_REFERENCE;
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++) {
        if (e->kind == UF_EVENT_SPLIT &&
            uf_ggml_device_for_backend(engine, e->backend) == engine->cpu)
            cpu = e->backend;
        else if (e->kind == UF_EVENT_SPLIT)
            add_backend(wanted, e->backend);
    }
    // A device may only hold tensors. And any may have been meant for the nodes that the recorded
    // run never reached.
    for (uint32_t i = 0; i < engine->catalog->backend_count; i++) {
        uint32_t backend = engine->catalog->backends[i].id;
        gg_device *device = uf_ggml_device_for_backend(engine, backend);
        if (!has_device(engine, wanted, device) &&
            (!step->finished || holds_a_tensor(engine, step->graph, device)))
            add_backend(wanted, backend);
    }
    wanted->backends[wanted->backend_count++] = cpu;
}

// The kind of memory in which the recorded graph kept the host's tensors: pinned, or not.
static gg_buffer_type *host_compute_type(uf_ggml_engine *engine, const uf_graph *graph)
{
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_buffer *buffer = uf_find_buffer(engine->catalog, graph->tensors[i].buffer);
        if (buffer && buffer->host && buffer->usage == UF_USAGE_COMPUTE)
            return uf_ggml_type_for_buffer(engine, buffer);
    }
    return engine->build.backend_dev_buffer_type(engine->cpu);
}

static uf_ggml_rescheduler *rescheduler_for(uf_ggml_engine *engine, const uf_step *step,
                                            uf_error *error)
{
    uf_ggml_rescheduler wanted = {.graph = step->graph->hash}, *known = engine->rescheduler;
    list_backends(engine, step, &wanted);
    if (known && known->graph == wanted.graph &&
        memcmp(known->backends, wanted.backends, sizeof wanted.backends) == 0)
        return known;
    uf_ggml_drop_backends(engine);

    gg_backend *backends[MOST_BACKENDS];
    gg_buffer_type *types[MOST_BACKENDS];
    for (int i = 0; i < wanted.backend_count; i++) {
        const uf_ggml_instance *instance = uf_ggml_instance_for(engine, wanted.backends[i], error);
        if (!instance)
            return NULL;
        backends[i] = instance->backend;
        types[i] = instance->device == engine->cpu
                       ? host_compute_type(engine, step->graph)
                       : engine->build.backend_dev_buffer_type(instance->device);
    }
    size_t capacity = 2 * (size_t)step->graph->tensor_count + 64;
    wanted.scheduler = engine->build.backend_sched_new(backends, types, wanted.backend_count,
                                                       capacity, false, true);
    engine->rescheduler = uf_alloc(1, sizeof wanted);
    *engine->rescheduler = wanted;
    return engine->rescheduler;
}

// Points the readers of the recorded scheduler's copies back at the originals. Returns, per
// tensor, whether it is such a copy.
static bool *undo_copies(uf_rebuilt *rebuilt, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    bool *is_copy = UF_NEW(&rebuilt->arena, bool, (size_t)graph->tensor_count);
    int32_t *original = UF_NEW(&rebuilt->arena, int32_t, (size_t)graph->tensor_count);
    for (int32_t i = 0; i < step->event_count; i++) {
        int32_t source = UF_NO_TENSOR, target = UF_NO_TENSOR;
        if (step->events[i].kind == UF_EVENT_COPY && step->events[i].in_graph)
            uf_copy_tensors(step, i, &source, &target);
        if (source != UF_NO_TENSOR && target >= graph->node_count) {
            is_copy[target] = true;
            original[target] = source;
        }
    }
    // Experts are copied in parts, and a run that stopped has not made all of its copies.
    for (int32_t i = graph->node_count; i < graph->tensor_count; i++) {
        original[i] = is_copy[i] ? original[i] : uf_original_of(graph, i);
        is_copy[i] = original[i] != UF_NO_TENSOR;
    }
    for (int32_t i = 0; i < graph->node_count; i++) {
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
            int32_t source = graph->tensors[i].src[slot];
            if (source != UF_NO_TENSOR && is_copy[source])
                rebuilt->tensors[i]->src[slot] = rebuilt->tensors[original[source]];
        }
    }
    return is_copy;
}

static void assign(uf_ggml_engine *engine, const uf_ggml_rescheduler *r, gg_tensor *tensor,
                   gg_device *device, uint32_t backend)
{
    int chosen = r->backend_count - 1;
    for (int i = r->backend_count - 1; i >= 0; i--)
        if (device ? uf_ggml_device_for_backend(engine, r->backends[i]) == device
                   : r->backends[i] == backend)
            chosen = i;
    engine->build.backend_sched_set_tensor_backend(
        r->scheduler, tensor, hmgetp(engine->instances, r->backends[chosen])->backend);
}

// Every node stays on the backend that ran it, and every input where the program put it.
static void assign_backends(uf_ggml_engine *engine, const uf_ggml_rescheduler *r,
                            const uf_step *step, const uf_rebuilt *rebuilt, const bool *is_copy)
{
    const uf_graph *graph = step->graph;
    for (const uf_event *split = step->events; split < step->events + step->event_count; split++) {
        if (split->kind != UF_EVENT_SPLIT)
            continue;
        const uf_ggml_instance *instance = hmgetp_null(engine->instances, split->backend);
        if (instance)
            uf_ggml_set_threads(
                engine, instance,
                &(uf_slice){graph, .count = graph->node_count, .threads = split->threads});
        for (int32_t i = split->first; i < split->first + split->count; i++)
            if (uf_op_describe(graph->tensors[i].op)->class != UF_CLASS_EMPTY)
                assign(engine, r, rebuilt->tensors[i], NULL, split->backend);
    }
    for (int32_t i = uf_first_unreached(step); i < graph->tensor_count; i++) {
        const uf_buffer *buffer = uf_find_buffer(engine->catalog, graph->tensors[i].buffer);
        bool placed = i >= graph->node_count || graph->tensors[i].root == UF_NO_TENSOR;
        if (buffer && placed && !is_copy[i] && is_in_compute_buffer(engine, &graph->tensors[i]))
            assign(engine, r, rebuilt->tensors[i], uf_ggml_device_for_buffer(engine, buffer), 0);
    }
}

static void move_bytes(uf_ggml_engine *engine, const uf_tensor *recorded, gg_tensor *placed,
                       bool in)
{
    uf_range range = uf_tensor_range(recorded);
    if (!placed->data || range.size == 0 || hmgeti(engine->memory, range.buffer) < 0)
        return;
    gg_tensor *old = uf_ggml_raw_tensor(engine, 0, range, recorded->name, recorded->type);
    void *bytes = uf_realloc(NULL, range.size);
    engine->build.backend_tensor_get(in ? old : placed, bytes, 0, range.size);
    engine->build.backend_tensor_set(in ? placed : old, bytes, 0, range.size);
    free(bytes);
}

static bool compute(uf_ggml_engine *engine, uf_ggml_rescheduler *r, const uf_step *step,
                    uf_rebuilt *rebuilt, uf_error *error)
{
    const uf_ggml_build *build = &engine->build;
    const uf_graph *graph = step->graph;
    const bool *is_copy = undo_copies(rebuilt, step);
    rebuilt->graph.leaf_count = 0;
    for (int32_t i = 0; i < graph->tensor_count; i++)
        if (!is_in_compute_buffer(engine, &graph->tensors[i]))
            uf_ggml_place(engine, graph, rebuilt->tensors, i);
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        if (i < graph->node_count)
            rebuilt->graph.nodes[i] = rebuilt->tensors[graph->program_order[i]];
        else if (!is_copy[i])
            rebuilt->graph.leaves[rebuilt->graph.leaf_count++] = rebuilt->tensors[i];
    }

    // A build may do more here than set a flag, such as mark the owner of a view.
    for (int32_t i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i].flags & UF_FLAG_OUTPUT)
            build->set_output(rebuilt->tensors[i]);
    build->backend_sched_reset(r->scheduler);
    assign_backends(engine, r, step, rebuilt, is_copy);
    bool unplanned = uf_is_unplanned(step);
    if (unplanned && engine->setup.options->planned_nodes)
        rebuilt->graph.node_count = UF_MIN(engine->setup.options->planned_nodes, graph->node_count);
    if (build->observe_number)
        build->observe_number(step->number);
    if (!build->backend_sched_alloc_graph(r->scheduler, &rebuilt->graph))
        return uf_fail(error, UF_CANNOT_RUN, "ggml's scheduler cannot allocate the graph");
    // The program never wrote its inputs.
    if (unplanned)
        return true;
    for (int32_t i = graph->node_count; i < graph->tensor_count; i++)
        if (!is_copy[i] && graph->tensors[i].root == UF_NO_TENSOR &&
            is_in_compute_buffer(engine, &graph->tensors[i]))
            move_bytes(engine, &graph->tensors[i], rebuilt->tensors[i], true);

    int status = build->backend_sched_graph_compute_async(r->scheduler, &rebuilt->graph);
    build->backend_sched_synchronize(r->scheduler);
    if (status != 0)
        return uf_fail(error, UF_FOUND, "ggml returned status %d", status);

    for (int32_t i = 0; i < graph->node_count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        if (is_in_compute_buffer(engine, node) &&
            (node->uses == 0 || (node->flags & UF_FLAG_OUTPUT)))
            move_bytes(engine, node, rebuilt->tensors[i], false);
    }
    return true;
}

bool uf_ggml_reschedule(uf_ggml_engine *engine, const uf_step *step, uf_error *error)
{
    uf_ggml_sync_all(engine);
    uf_ggml_rescheduler *r = rescheduler_for(engine, step, error);
    uf_rebuilt *rebuilt = r ? uf_rebuild(&engine->build, step->graph, &engine->catalog->build,
                                         engine->setup.options, error)
                            : NULL;
    bool ok = rebuilt && compute(engine, r, step, rebuilt, error);
    uf_rebuilt_free(rebuilt);
    return ok;
}

void uf_ggml_rescheduler_free(uf_ggml_engine *engine)
{
    if (engine->rescheduler)
        engine->build.backend_sched_free(engine->rescheduler->scheduler);
    free(engine->rescheduler);
    engine->rescheduler = NULL;
}
