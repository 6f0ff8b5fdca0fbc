// The graph that a thread is computing, and its splits.
#include "capture/ggml/shim.h"

typedef struct open_graph {
    gg_graph *graph;
    gg_scheduler *scheduler;
    gg_backend *backend; // of a direct compute
    const int32_t *program_order;
    bool arrived, ends_on_host;
    shim_description *description;
} open_graph;

static _Thread_local open_graph current;

const gg_graph *shim_open(void)
{
    return current.graph;
}

void shim_open_graph(gg_graph *graph, gg_scheduler *scheduler, const int32_t *program_order)
{
    current = (open_graph){.graph = graph, .scheduler = scheduler, .program_order = program_order};
}

static void settle(void *context)
{
    const open_graph *open = context;
    int count = open->scheduler ? shim_ggml.backend_sched_get_n_backends(open->scheduler) : 0;
    for (int i = 0; i < count; i++)
        shim_ggml.abi.backend_synchronize(shim_ggml.backend_sched_get_backend(open->scheduler, i));
    if (open->backend)
        shim_ggml.abi.backend_synchronize(open->backend);
}

static bool fetch(void *context, int32_t tensor, uf_range range, void *bytes)
{
    const shim_description *description = ((const open_graph *)context)->description;
    return shim_fetch(description->tensors[tensor],
                      range.offset - description->described[tensor].offset, range.size, bytes);
}

void shim_arrive(void)
{
    if (!current.graph || current.arrived)
        return;
    current.arrived = true;
    bool scheduled = current.scheduler != NULL;
    REC_LOCKED
        current.description = shim_describe(current.graph, current.program_order, scheduled);
    if (current.description)
        rec_graph_begin(current.description->graph, scheduled,
                        &(rec_source){settle, fetch, &current});
}

void shim_close_graph(bool ok)
{
    if (current.description)
        REC_LOCKED {
            // First, so that a remark about the graph reaches the file with its end.
            shim_release(current.description);
            rec_graph_end(current.description->graph, current.ends_on_host, ok);
        }
    current = (open_graph){0};
}

// A split is a view into the node array of its graph.
static bool begin_split(gg_backend *backend, const gg_graph *split)
{
    uintptr_t first = ((uintptr_t)split->nodes - (uintptr_t)current.graph->nodes) / sizeof(void *);
    if (first > (uintptr_t)current.graph->node_count ||
        split->node_count > current.graph->node_count - (int32_t)first) {
        rec_remark("a graph was computed inside another one, and is not recorded");
        return false;
    }
    shim_watch *watch = shim_find(backend);
    const int *context =
        *(const int **)((const char *)backend + shim_ggml.abi.offsets.backend.context);
    watch->work++;
    current.ends_on_host = watch->host;
    rec_split_begin(watch->id, (int32_t)first, split->node_count, watch->threads ? *context : 0);
    return true;
}

int shim_compute(gg_backend *backend, gg_graph *split)
{
    __typeof__(&shim_compute) original = SHIM_ORIGINAL(backend, backend.compute, shim_compute);
    if (shim_depth > 0 || !rec_active() || split->node_count == 0)
        return original(backend, split);
    bool direct = !current.graph, begun = false;
    if (direct)
        current = (open_graph){.graph = split, .backend = backend};
    shim_arrive();
    uint32_t outer = shim_enter(backend);
    REC_LOCKED
        begun = begin_split(backend, split);
    rec_self.quiet = !begun;
    int status = original(backend, split);
    rec_self.quiet = false;
    if (begun)
        REC_LOCKED
            rec_split_end(status == 0);
    shim_leave(outer);
    if (direct)
        shim_close_graph(status == 0);
    return status;
}
