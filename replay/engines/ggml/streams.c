// A backend spreads a graph over streams only if its optimiser has seen that graph, and only a
// scheduler calls the optimiser. The recorded layout may be wrong for one stream.
#include "replay/engines/ggml/internal.h"

// The recorded backend that used several streams for one split, or 0.
static uint32_t backend_with_streams(const uf_catalog *catalog, const uf_step *step)
{
    uint32_t backend = 0, queue = 0;
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++) {
        if (e->kind == UF_EVENT_SPLIT || e->kind == UF_EVENT_SPLIT_END) {
            backend = e->kind == UF_EVENT_SPLIT ? e->backend : 0;
            queue = 0;
        }
        if (e->kind != UF_EVENT_SUBMIT || !backend)
            continue;
        if (queue && e->queue != queue && uf_profile_of_backend(catalog, backend)->in_order)
            return backend;
        queue = e->queue;
    }
    return 0;
}

// Whether every tensor lies on that device or on the host. ggml uses streams with one GPU only.
static bool is_placed(uf_ggml_engine *engine, const uf_rebuilt *rebuilt, const uf_graph *graph,
                      gg_device *device)
{
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        const uf_ggml_memory *memory = hmgetp_null(engine->memory, graph->tensors[i].buffer);
        if (!rebuilt->tensors[i]->buffer || !memory ||
            (memory->device != device && memory->device != engine->cpu))
            return false;
    }
    return true;
}

// Every tensor has its place, so the scheduler allocates nothing. It sorts a copy of the nodes.
bool uf_ggml_plan_streams(uf_ggml_engine *engine, const uf_step *step, uf_rebuilt *rebuilt,
                          uf_error *error)
{
    const uf_ggml_build *build = &engine->build;
    const uf_graph *graph = step->graph;
    uint32_t backend = rebuilt->has_streams ? 0 : backend_with_streams(engine->catalog, step);
    gg_device *device = uf_ggml_device_for_backend(engine, backend);
    if (!backend || engine->setup.repeating || !uf_ggml_profile(engine, device)->in_order ||
        !is_placed(engine, rebuilt, graph, device))
        return true;
    gg_backend *backends[2];
    for (int i = 0; i < 2; i++) {
        const uf_ggml_instance *instance =
            uf_ggml_instance_for(engine, i ? UF_BACKEND_REFERENCE : backend, error);
        if (!instance)
            return false;
        backends[i] = instance->backend;
    }
    struct {
        gg_graph graph;
        gg_graph_room room;
    } copy = {.graph = rebuilt->graph};
    copy.graph.nodes = UF_NEW(&rebuilt->arena, gg_tensor *, graph->node_count + 1);
    for (int32_t i = 0; i < graph->node_count; i++)
        copy.graph.nodes[i] = rebuilt->tensors[graph->program_order[i]];
    copy.graph.leaves = rebuilt->tensors + graph->node_count;
    copy.graph.leaf_count = graph->tensor_count - graph->node_count;
    gg_scheduler *scheduler = build->backend_sched_new(
        backends, NULL, 2, 2 * (size_t)graph->tensor_count + 64, false, false);
    rebuilt->has_streams = build->backend_sched_alloc_graph(scheduler, &copy.graph);
    build->backend_sched_free(scheduler);
    return true;
}
