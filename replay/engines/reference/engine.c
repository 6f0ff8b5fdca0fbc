// The reference as an engine. A slice runs in program order, and its results stay in private memory
// until all of it is done. So neither the backend's reordering nor the allocator's reuse of memory
// can change them, and yet they end up where the trace says.
#include "replay/engines/common/engine.h"

#include "core/base/containers.h"
#include "replay/engines/common/host_buffers.h"
#include "replay/engines/reference/reference.h"

#include <string.h>

typedef struct reference_engine {
    uf_engine base;
    uf_host_buffers buffers;
} reference_engine;

// Of a tensor that owns memory.
typedef struct private_range {
    uint8_t *bytes;   // from its first use to its last
    int32_t last_use; // an index into `order`; beyond the end if its bytes are wanted there
    bool wanted;
} private_range;

typedef struct slice_run {
    uf_engine *engine;
    const uf_graph *graph;
    int32_t *order;        // the slice's working nodes, in program order
    private_range *ranges; // by tensor; NULL for a lone node, which needs none
} slice_run;

static uf_host_buffers *buffers_of(uf_engine *base)
{
    return &((reference_engine *)base)->buffers;
}

static uint8_t *address(uf_engine *base, uf_range range)
{
    return range.size ? uf_host_address(buffers_of(base), range) : NULL;
}

static bool alloc(uf_engine *base, const uf_buffer *buffer, uf_error *error)
{
    return uf_host_alloc(buffers_of(base), buffer, NULL, error);
}

static void release(uf_engine *base, uint32_t id)
{
    uf_host_release(buffers_of(base), id);
}

static void close_engine(uf_engine *base)
{
    uf_host_release_all(buffers_of(base));
    free(base);
}

static bool write_range(uf_engine *base, uf_range range, const void *bytes, uf_error *error)
{
    (void)error;
    uint8_t *to = address(base, range);
    if (to)
        memcpy(to, bytes, range.size);
    return true;
}

static bool read_range(uf_engine *base, uf_range range, void *bytes, uf_error *error)
{
    (void)error;
    const uint8_t *from = address(base, range);
    if (from)
        memcpy(bytes, from, range.size);
    return true;
}

static bool supports(uf_engine *base, const uf_slice *slice, uf_error *error)
{
    (void)base;
    return uf_reference_supports_all(slice->graph, slice->first, slice->count, error);
}

// The private range that holds a tensor, or NULL if it lies at its recorded place.
static private_range *range_of(const slice_run *run, int32_t index)
{
    if (!run->ranges || index == UF_NO_TENSOR)
        return NULL;
    int32_t owner = uf_owner(run->graph, index);
    uf_range inner = uf_tensor_range(&run->graph->tensors[index]);
    bool held = inner.size && uf_range_holds(uf_tensor_range(&run->graph->tensors[owner]), inner);
    return held && run->ranges[owner].wanted ? &run->ranges[owner] : NULL;
}

// A private range starts as a copy, since an op need not define all of its output.
static void *locate(void *context, int32_t index)
{
    const slice_run *run = context;
    const uf_tensor *tensor = &run->graph->tensors[index];
    uint8_t *recorded = address(run->engine, uf_tensor_range(tensor));
    private_range *range = range_of(run, index);
    if (!range || !recorded)
        return recorded;
    const uf_tensor *owner = &run->graph->tensors[uf_owner(run->graph, index)];
    uint64_t inside = tensor->offset - owner->offset, size = uf_span(owner);
    if (!range->bytes)
        range->bytes = memcpy(uf_realloc(NULL, size), recorded - inside, size);
    return range->bytes + inside;
}

// Whether the nodes after this one, in run order, replace every byte of its output.
static bool is_overwritten(const uf_graph *graph, int32_t node, int32_t end)
{
    uf_range left = uf_tensor_range(&graph->tensors[node]);
    for (int32_t i = node + 1; i < end; i++) {
        const uf_tensor *later = &graph->tensors[i];
        if (later->buffer != left.buffer || later->offset > left.offset ||
            later->root != UF_NO_TENSOR || !uf_does_work(later))
            continue;
        uint64_t stop = later->offset + uf_span(later);
        if (stop >= left.offset + left.size)
            return true;
        if (stop > left.offset) {
            left = (uf_range){left.buffer, stop, left.offset + left.size - stop};
            i = node;
        }
    }
    return false;
}

// Caches and weights are written in place: they share their bytes with nothing, and are large.
static void plan_ranges(slice_run *run, const uf_slice *slice)
{
    const uf_graph *graph = run->graph;
    int32_t end = slice->first + slice->count, count = (int32_t)arrlen(run->order);
    run->ranges = uf_alloc((size_t)graph->tensor_count, sizeof *run->ranges);
    for (int32_t i = 0; i < count; i++) {
        int32_t owner = uf_owner(graph, run->order[i]);
        uf_usage usage = uf_host_find(buffers_of(run->engine), graph->tensors[owner].buffer).usage;
        if (owner == run->order[i] || usage == UF_USAGE_COMPUTE)
            run->ranges[owner].wanted = true;
    }
    for (int32_t i = 0; i < count; i++) {
        int32_t node = run->order[i];
        for (int slot = -1; slot < UF_MAX_SOURCES; slot++) {
            private_range *range = range_of(run, slot < 0 ? node : graph->tensors[node].src[slot]);
            bool survives = range && slot < 0 && !is_overwritten(graph, node, end);
            if (range)
                range->last_use = UF_MAX(range->last_use, survives ? count : i);
        }
    }
}

static bool run_node(slice_run *run, int32_t position, uf_error *error)
{
    int32_t index = run->order[position];
    const uf_tensor *node = &run->graph->tensors[index];
    if (!uf_reference_compute_at(run->graph, index, false, locate, run, error))
        return false;
    for (int slot = -1; slot < UF_MAX_SOURCES; slot++) {
        private_range *range = range_of(run, slot < 0 ? index : node->src[slot]);
        if (range && range->last_use == position) {
            free(range->bytes);
            range->bytes = NULL;
        }
    }
    return true;
}

// In run order, so that of two tensors at one address the one that the allocator meant remains.
static void write_back(slice_run *run, const uf_slice *slice)
{
    for (int32_t i = slice->first; i < slice->first + slice->count; i++) {
        const uf_tensor *node = &run->graph->tensors[i];
        const private_range *range = uf_does_work(node) ? range_of(run, i) : NULL;
        if (range && range->bytes)
            write_range(run->engine, uf_tensor_range(node), locate(run, i), NULL);
    }
}

static bool run_slice(uf_engine *base, const uf_slice *slice, uf_error *error)
{
    const uf_graph *graph = slice->graph;
    slice_run run = {base, .graph = graph};
    for (int32_t i = 0; i < graph->node_count; i++) {
        int32_t node = graph->program_order ? graph->program_order[i] : i;
        if (node >= slice->first && node - slice->first < slice->count &&
            uf_does_work(&graph->tensors[node]))
            arrput(run.order, node);
    }
    if (arrlen(run.order) > 1)
        plan_ranges(&run, slice);
    bool ok = true;
    for (int32_t i = 0; ok && i < arrlen(run.order); i++)
        ok = run_node(&run, i, error);
    if (ok)
        write_back(&run, slice);
    for (int32_t i = 0; run.ranges && i < graph->tensor_count; i++)
        free(run.ranges[i].bytes);
    free(run.ranges);
    arrfree(run.order);
    return ok;
}

static bool wait_for_nothing(uf_engine *base, uf_error *error)
{
    (void)base, (void)error;
    return true;
}

static const uf_engine_calls calls = {
    .close = close_engine,
    .alloc = alloc,
    .release = release,
    .write = write_range,
    .read = read_range,
    .supports = supports,
    .run = run_slice,
    .wait = wait_for_nothing,
};

uf_engine *uf_reference_engine_open(const uf_engine_setup *setup, uf_error *error)
{
    (void)setup, (void)error;
    reference_engine *engine = uf_alloc(1, sizeof *engine);
    engine->base = (uf_engine){&calls, UF_ENGINE_REFERENCE, "the CPU, in double precision"};
    return &engine->base;
}
