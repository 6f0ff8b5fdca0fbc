// The graph that a thread is computing, and its splits.
#include "capture/ggml/shim.h"

enum { MOST_THREADS = 4096 }; // that a trace can state

typedef struct open_graph {
    gg_graph *graph;
    gg_scheduler *scheduler;
    gg_backend *backend; // of a direct compute
    const int32_t *program_order;
    bool begun, ends_on_host, revised;
    shim_description *description;
} open_graph;

static _Thread_local open_graph current;
static _Thread_local int public_calls;

const gg_graph *shim_open(void)
{
    return current.graph;
}

void shim_open_graph(gg_graph *graph, gg_scheduler *scheduler, const int32_t *program_order)
{
    current = (open_graph){.graph = graph, .scheduler = scheduler, .program_order = program_order};
}

static void wait_for_device(void *context)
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

static void begin_graph(const rec_source *source)
{
    if (!current.graph || current.begun)
        return;
    current.begun = true;
    bool scheduled = current.scheduler != NULL;
    REC_LOCKED
        current.description = shim_describe(current.graph, current.program_order, scheduled);
    if (current.description)
        rec_graph_begin(current.description->graph, scheduled, source);
}

void shim_begin_graph(void)
{
    begin_graph(&(rec_source){wait_for_device, fetch, &current});
}

void shim_begin_graph_last(void)
{
    if (!current.scheduler || current.begun)
        return;
    begin_graph(&(rec_source){0});
    // No split says which backends the scheduler had.
    for (int i = 0; i < shim_ggml.backend_sched_get_n_backends(current.scheduler); i++) {
        const shim_watch *watch =
            shim_find(shim_ggml.backend_sched_get_backend(current.scheduler, i));
        if (watch)
            REC_LOCKED
                rec_backend_declare(watch->id);
    }
}

static bool lacks_memory(const gg_tensor *tensor)
{
    return tensor && !tensor->buffer && !tensor->data;
}

// A scheduler also waits before it makes its buffers larger, when the graph has no places yet.
static bool is_allocated(const gg_graph *graph)
{
    for (int32_t i = 0; i < graph->node_count; i++)
        for (int slot = -1; slot < UF_MAX_SOURCES; slot++)
            if (lacks_memory(slot < 0 ? graph->nodes[i] : graph->nodes[i]->src[slot]))
                return false;
    return true;
}

// A scheduler waits for a backend before it copies inputs there, and may die in that copying.
void shim_begin_graph_early(void)
{
    static _Thread_local struct {
        const gg_graph *graph;
        uint64_t splits_prepared;
    } last;
    if (!current.scheduler || current.begun)
        return;
    uint64_t prepared = 0;
    REC_LOCKED
        prepared = shim_splits_prepared();
    bool repeats = prepared && last.graph == current.graph && last.splits_prepared == prepared;
    if (repeats || !is_allocated(current.graph))
        return;
    last.graph = current.graph;
    last.splits_prepared = prepared;
    shim_begin_graph();
}

void shim_close_graph(bool ok)
{
    if (current.description)
        REC_LOCKED {
            // First, so that a remark about the graph reaches the file with its end.
            shim_release(current.description);
            if (current.revised) {
                current.description =
                    shim_describe(current.graph, current.program_order, current.scheduler != NULL);
                shim_release(current.description);
            }
            rec_graph_end(current.description->graph, current.revised, current.ends_on_host, ok);
        }
    current = (open_graph){0};
}

// A split is a view into the node array of its graph.
static bool begin_split(gg_backend *backend, const gg_graph *split)
{
    uintptr_t first = ((uintptr_t)split->nodes - (uintptr_t)current.graph->nodes) / sizeof(void *);
    if (first > (uintptr_t)current.graph->node_count ||
        split->node_count > current.graph->node_count - (int32_t)first) {
        rec_note(UF_REMARK_NESTED);
        return false;
    }
    shim_watch *watch = shim_watch_backend(backend);
    if (!watch)
        return false;
    int threads = watch->threads ? *watch->threads : 0;
    watch->work++;
    current.ends_on_host = watch->host;
    rec_split_begin(watch->id, (int32_t)first, split->node_count,
                    threads > 0 && threads <= MOST_THREADS ? threads : 0);
    return true;
}

// For its streams, CUDA has the nodes interleaved while they are allocated, and sorts them back
// when it first computes them. Older builds also move the last of several fused ADDs onto the
// first.
static void note_revision(const gg_graph *split)
{
    const uf_backend *backend = rec_backend_find(rec_self.backend);
    if (!current.description || !backend || strcmp(backend->registry, "CUDA") != 0)
        return;
    size_t count = (size_t)split->node_count;
    gg_tensor *const *before =
        (gg_tensor *const *)current.description->tensors + (split->nodes - current.graph->nodes);
    bool permuted = memcmp(before, split->nodes, count * sizeof(void *)) != 0;
    if (permuted) {
        shim_note_order(split, before, count);
        current.program_order = NULL;
    }
    current.revised |= permuted || shim_is_outdated(current.description);
}

void shim_forward_public(uf_call *call)
{
    public_calls++;
    uf_call_forward(call);
    public_calls--;
}

static void open_direct_graph(gg_backend *backend, gg_graph *split)
{
    current = (open_graph){.graph = split, .backend = backend};
    if (!public_calls && shim_has_modules())
        REC_LOCKED
            rec_note("the program has ggml's scheduler linked in, so it is seen through its "
                     "backend modules: each split is a graph of its own, copies between splits "
                     "are plain reads and writes, and host buffers are not seen to be freed");
}

void shim_compute(uf_call *call)
{
    gg_backend *backend = shim_pointer(call, 0);
    gg_graph *split = shim_pointer(call, 1);
    if (shim_depth > 0 || !rec_active() || split->node_count == 0)
        return;
    bool direct = !current.graph, begun = false;
    if (direct)
        open_direct_graph(backend, split);
    shim_begin_graph();
    uint32_t outer = shim_enter(backend);
    REC_LOCKED
        begun = begin_split(backend, split);
    rec_self.quiet = !begun;
    bool ok = (int)uf_call_forward(call).number == 0;
    rec_self.quiet = false;
    if (begun)
        REC_LOCKED {
            note_revision(split);
            rec_split_end(ok);
        }
    shim_leave(outer);
    if (direct)
        shim_close_graph(ok);
}
