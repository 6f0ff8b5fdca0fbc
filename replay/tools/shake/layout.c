// Outputs are first paired with inputs that are dead by then. A tensor has at most one successor,
// so the pairs form chains whose members follow one another in time. Each chain is then placed as a
// block.
#include "replay/tools/shake/layout.h"

#include "core/backends/profile.h"
#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/memory/footprint.h"

// How far back an unknown fusion is supposed to reach.
enum { GUESSED_NODES = 4 };

typedef struct lifetime {
    int32_t first_use, last_use; // nodes; -1 before the first, node_count after the last
    int32_t successor;           // the node that is laid over it, or none
    bool inherits;
    int64_t shift; // from the start of the tensor that it is laid over
} lifetime;

typedef struct block {
    int32_t first_use, last_use;
    uint64_t offset, size;
} block;

typedef struct layout_builder {
    const uf_shuffle *shuffle;
    const uf_graph *graph;
    lifetime *lifetimes;
    uint64_t random;
} layout_builder;

static uint64_t below(layout_builder *d, uint64_t limit)
{
    return uf_random(&d->random) % limit;
}

static bool is_placed(const layout_builder *d, int32_t tensor)
{
    return d->graph->tensors[tensor].root == UF_NO_TENSOR && d->shuffle->movable[tensor];
}

static void find_lifetimes(layout_builder *d)
{
    const uf_graph *graph = d->graph;
    int32_t *readers = uf_alloc((size_t)graph->tensor_count, sizeof *readers);
    for (int32_t i = 0; i < graph->tensor_count; i++) {
        int32_t first_use = i < graph->node_count ? i : -1;
        d->lifetimes[i] =
            (lifetime){.first_use = first_use, .last_use = first_use, .successor = UF_NO_TENSOR};
    }
    for (int32_t i = 0; i < graph->node_count; i++)
        for (int slot = -1; slot < UF_MAX_SOURCES; slot++) {
            int32_t used = slot < 0 ? i : graph->tensors[i].src[slot];
            if (used == UF_NO_TENSOR)
                continue;
            readers[used] += used != i;
            lifetime *owner = &d->lifetimes[uf_owner(graph, used)];
            if (uf_does_work(&graph->tensors[i])) {
                owner->first_use = UF_MIN(owner->first_use, i);
                owner->last_use = i;
            }
        }
    // What nothing in the graph reads is there for the program.
    for (int32_t i = 0; i < graph->tensor_count; i++)
        if (!readers[i] || graph->tensors[i].flags & UF_FLAG_OUTPUT || d->shuffle->kept[i])
            d->lifetimes[uf_owner(graph, i)].last_use = graph->node_count;
    free(readers);
}

// Whether the node may lie exactly on an input that it reads itself, as ggml's allocator allows.
static bool works_in_place(const uf_graph *graph, int32_t node, int32_t input)
{
    uf_tensor moved = graph->tensors[node];
    bool elementwise = uf_op_describe(moved.op)->class == UF_CLASS_ELEMENTWISE;
    bool rowwise =
        moved.op == UF_OP_RMS_NORM || moved.op == UF_OP_SOFT_MAX || moved.op == UF_OP_ROPE;
    moved.buffer = graph->tensors[input].buffer;
    moved.offset = graph->tensors[input].offset;
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        const uf_tensor *source = uf_source(graph, &moved, slot);
        if (source && uf_owner(graph, moved.src[slot]) == input &&
            !((elementwise || (rowwise && slot == 0)) && source->type.id == moved.type.id &&
              uf_same_shape(source, &moved) && uf_tensors_coincide(source, &moved)))
            return false;
    }
    return true;
}

static bool can_reuse(const layout_builder *d, int32_t node, int32_t input)
{
    const lifetime *old = &d->lifetimes[input];
    return is_placed(d, input) && old->successor == UF_NO_TENSOR &&
           (old->last_use < node ||
            (old->last_use == node && works_in_place(d->graph, node, input)));
}

// A shift by less than `size`; as often as not the smallest.
static int64_t draw_shift(layout_builder *d, uint64_t size)
{
    uint64_t steps = size ? (size - 1) / d->shuffle->alignment : 0;
    uint64_t drawn = steps > 1 && below(d, 2) ? 1 + below(d, steps) : UF_MIN(steps, 1);
    return (int64_t)(drawn * d->shuffle->alignment);
}

// Lays `node` over one of the inputs that nodes [first, node] take from outside.
static void pair(layout_builder *d, int32_t first, int32_t node)
{
    const uf_graph *graph = d->graph;
    node = uf_owner(graph, node);
    if (node < first || node >= graph->node_count || !is_placed(d, node) ||
        d->lifetimes[node].inherits || d->lifetimes[node].first_use != node)
        return;
    int32_t chosen = UF_NO_TENSOR;
    uint64_t weights = 0;
    for (int32_t i = first; i <= node; i++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
            int32_t source = graph->tensors[i].src[slot];
            int32_t input = source == UF_NO_TENSOR ? first : uf_owner(graph, source);
            if ((input >= first && input < graph->node_count) || !can_reuse(d, node, input))
                continue;
            // Guards tend to take leaves for weights, which nothing overlaps.
            uint64_t weight = input >= graph->node_count ? 3 : 1;
            weights += weight;
            chosen = below(d, weights) < weight ? input : chosen;
        }
    if (chosen == UF_NO_TENSOR)
        return;
    uint64_t way =
        d->lifetimes[chosen].last_use == node ? 0 : (d->shuffle->seed + (uint64_t)node) % 3;
    d->lifetimes[chosen].successor = node;
    d->lifetimes[node].inherits = true;
    d->lifetimes[node].shift = way == 0   ? 0
                               : way == 1 ? draw_shift(d, uf_span(&graph->tensors[chosen]))
                                          : -draw_shift(d, uf_span(&graph->tensors[node]));
}

// Where a fusion is due, its output is mostly paired, and sometimes left alone so that it fires.
static void pair_outputs(layout_builder *d)
{
    const uf_graph *graph = d->graph;
    const uf_attribution *seen = d->shuffle->attribution;
    for (int32_t i = 0; seen && i < seen->group_count; i++) {
        const uf_group *group = &seen->groups[i];
        for (int32_t k = 0; group->fused && k < group->output_count; k++)
            if (below(d, 2))
                pair(d, group->nodes[0], group->outputs[k]);
    }
    for (int32_t i = 0; i < graph->node_count; i++) {
        uf_site site;
        if (!uf_site_at(d->shuffle->profile, graph, i, graph->node_count, NULL, &site))
            continue;
        for (int32_t k = 0; k < site.output_count; k++)
            if (below(d, 4))
                pair(d, site.first, site.outputs[k]);
        i += site.count - 1;
    }
    for (int32_t i = 0; i < graph->node_count; i++) {
        int32_t reach = 1 + (int32_t)below(d, GUESSED_NODES);
        if (below(d, 2))
            pair(d, UF_MAX(0, i - reach), i);
    }
}

// The lowest place where the block meets none that lives at the same time. `placed` is sorted by
// offset, and stays so.
static uint64_t place(block **placed, block fresh)
{
    size_t at = 0, count = arrlenu(*placed);
    for (size_t i = 0; i < count && (*placed)[i].offset < fresh.offset + fresh.size; i++)
        if ((*placed)[i].first_use <= fresh.last_use && fresh.first_use <= (*placed)[i].last_use)
            fresh.offset = UF_MAX(fresh.offset, (*placed)[i].offset + (*placed)[i].size);
    while (at < count && (*placed)[at].offset < fresh.offset)
        at++;
    arrins(*placed, at, fresh);
    return fresh.offset;
}

// Returns where the chain that starts with `head` ends.
static uint64_t place_chain(layout_builder *d, block **placed, int32_t head, uint64_t *offsets)
{
    int64_t at = 0, low = 0, high = 0;
    uint64_t alignment = d->shuffle->alignment;
    block hull = {.first_use = d->lifetimes[head].first_use};
    for (int32_t t = head; t != UF_NO_TENSOR; t = d->lifetimes[t].successor) {
        at += d->lifetimes[t].shift;
        low = UF_MIN(low, at);
        const uf_tensor *tensor = &d->graph->tensors[t];
        high = UF_MAX(high, at + (int64_t)(uf_span(tensor) + uf_spare_bytes(d->graph, tensor)));
        hull.last_use = d->lifetimes[t].last_use;
    }
    // A gap after the block keeps its poison, so that a kernel that reads too far is detected.
    hull.size = ((uint64_t)(high - low) / alignment + 1 + below(d, 4)) * alignment;
    uint64_t start = place(placed, hull);
    at = -low;
    for (int32_t t = head; t != UF_NO_TENSOR; t = d->lifetimes[t].successor) {
        at += d->lifetimes[t].shift;
        offsets[t] = start + (uint64_t)at;
    }
    return start + hull.size;
}

uint64_t uf_draw_layout(const uf_shuffle *shuffle, uint64_t *offsets)
{
    const uf_graph *graph = shuffle->graph;
    layout_builder d = {shuffle, graph, uf_alloc((size_t)graph->tensor_count, sizeof(lifetime)),
                        uf_hash(&shuffle->seed, sizeof shuffle->seed)};
    find_lifetimes(&d);
    pair_outputs(&d);

    int32_t *heads = NULL;
    for (int32_t i = 0; i < graph->tensor_count; i++)
        if (is_placed(&d, i) && !d.lifetimes[i].inherits) {
            size_t other = below(&d, arrlenu(heads) + 1);
            arrput(heads, i);
            arrlast(heads) = heads[other];
            heads[other] = i;
        }
    block *placed = NULL;
    uint64_t size = 0;
    for (size_t i = 0; i < arrlenu(heads); i++) {
        uint64_t end = place_chain(&d, &placed, heads[i], offsets);
        size = UF_MAX(size, end);
    }
    arrfree(placed);
    arrfree(heads);
    free(d.lifetimes);
    return size;
}
