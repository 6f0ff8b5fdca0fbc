#include "core/memory/occupancy.h"

#include "core/base/containers.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static uint64_t end_of(uf_range range)
{
    return range.size > UINT64_MAX - range.offset ? UINT64_MAX : range.offset + range.size;
}

// Per tensor that owns memory: whether it, or a view of it, has no user. The allocator frees a
// tensor after its last user, and so never frees these.
static bool *find_unused(uf_arena *arena, const uf_graph *graph)
{
    bool *used = UF_NEW(arena, bool, graph->tensor_count);
    bool *unused = UF_NEW(arena, bool, graph->tensor_count);
    for (int32_t node = 0; node < graph->node_count; node++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (graph->tensors[node].src[slot] != UF_NO_TENSOR)
                used[graph->tensors[node].src[slot]] = true;
    for (int32_t i = 0; i < graph->node_count; i++)
        unused[uf_owner(graph, i)] |= !used[i] && graph->tensors[i].uses == 0;
    return unused;
}

static int by_buffer_and_time(const void *left, const void *right)
{
    const uf_tenant *a = left, *b = right;
    if (a->bytes.buffer != b->bytes.buffer)
        return ORDER(a->bytes.buffer, b->bytes.buffer);
    return a->first != b->first ? ORDER(a->first, b->first)
           : a->last != b->last ? ORDER(a->last, b->last)
                                : ORDER(b->tensor, a->tensor);
}

static uf_tenant *list_tenants(uf_arena *arena, const uf_memory *memory, int32_t *count)
{
    const uf_graph *graph = memory->step->graph;
    uf_tenant *tenants = UF_NEW(arena, uf_tenant, memory->value_count);
    const bool *unused = find_unused(arena, graph);
    int32_t end = UF_MAX(graph->node_count - 1, 0);
    *count = 0;
    for (int32_t v = 0; v < memory->value_count; v++) {
        const uf_value *value = &memory->values[v];
        const uf_tensor *tensor = &graph->tensors[value->tensor];
        if (value->owner != value->tensor || !uf_find_buffer(memory->catalog, tensor->buffer))
            continue;
        bool kept = unused[value->tensor] || value->dies == graph->node_count;
        int32_t first = tensor->flags & UF_FLAG_INPUT ? 0 : UF_MIN(value->born, end);
        tenants[(*count)++] = (uf_tenant){value->tensor,
                                          v,
                                          uf_tensor_range(tensor),
                                          first,
                                          kept ? end : UF_MAX(value->dies, first),
                                          kept};
    }
    qsort(tenants, (size_t)*count, sizeof *tenants, by_buffer_and_time);
    return tenants;
}

// A segment tree over the stretches between the tenants' first and last bytes.
typedef struct cover {
    uint64_t *edges;
    size_t edge_count, leaves;
    struct {
        int32_t tenants; // that cover all of this node, but not all of its parent
        uint64_t size, live;
    } * nodes;
} cover;

static int by_number(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static cover make_cover(uf_arena *arena, const uf_occupancy *o)
{
    cover c = {UF_NEW(arena, uint64_t, 2 * (size_t)o->tenant_count), .leaves = 1};
    for (int32_t i = 0; i < o->tenant_count; i++) {
        c.edges[2 * (size_t)i] = o->tenants[i].bytes.offset;
        c.edges[2 * (size_t)i + 1] = end_of(o->tenants[i].bytes);
    }
    qsort(c.edges, 2 * (size_t)o->tenant_count, sizeof *c.edges, by_number);
    for (size_t i = 0; i < 2 * (size_t)o->tenant_count; i++)
        if (!i || c.edges[i] != c.edges[c.edge_count - 1])
            c.edges[c.edge_count++] = c.edges[i];
    while (c.leaves < c.edge_count)
        c.leaves *= 2;
    c.nodes = uf_arena_alloc(arena, 2 * c.leaves, sizeof *c.nodes);
    for (size_t i = 0; i + 1 < c.edge_count; i++)
        c.nodes[c.leaves + i].size = c.edges[i + 1] - c.edges[i];
    for (size_t i = c.leaves - 1; i > 0; i--)
        c.nodes[i].size = c.nodes[2 * i].size + c.nodes[2 * i + 1].size;
    return c;
}

static size_t leaf_at(const cover *c, uint64_t edge)
{
    const uint64_t *found = bsearch(&edge, c->edges, c->edge_count, sizeof edge, by_number);
    return c->leaves + (size_t)(found - c->edges);
}

static void update(cover *c, size_t node, int32_t change)
{
    uint64_t below = node < c->leaves ? c->nodes[2 * node].live + c->nodes[2 * node + 1].live : 0;
    c->nodes[node].tenants += change;
    c->nodes[node].live = c->nodes[node].tenants ? c->nodes[node].size : below;
}

static void change_cover(cover *c, uf_range bytes, int32_t change)
{
    size_t first = leaf_at(c, bytes.offset), end = leaf_at(c, end_of(bytes));
    for (size_t low = first, high = end; low < high; low /= 2, high /= 2) {
        if (low % 2)
            update(c, low++, change);
        if (high % 2)
            update(c, --high, change);
    }
    for (size_t low = first / 2, high = (end - 1) / 2; low; low /= 2, high /= 2) {
        update(c, low, 0);
        update(c, high, 0);
    }
}

static int by_last(const void *a, const void *b)
{
    return ORDER(((const uf_tenant *)a)->last, ((const uf_tenant *)b)->last);
}

static void draw_curve(uf_arena *arena, uf_arena *temporary, uf_occupancy *o)
{
    size_t count = (size_t)o->tenant_count;
    uf_live_bytes *curve = UF_NEW(arena, uf_live_bytes, 2 * count);
    uf_tenant *leaving = uf_arena_copy(temporary, o->tenants, count * sizeof *leaving);
    qsort(leaving, count, sizeof *leaving, by_last);
    cover c = make_cover(temporary, o);
    for (size_t in = 0, out = 0; out < count;) {
        int32_t node = UF_MIN(in < count ? o->tenants[in].first : INT32_MAX, leaving[out].last + 1);
        while (in < count && o->tenants[in].first == node)
            change_cover(&c, o->tenants[in++].bytes, 1);
        while (out < count && leaving[out].last < node)
            change_cover(&c, leaving[out++].bytes, -1);
        curve[o->curve_count++] = (uf_live_bytes){node, c.nodes[1].live};
        if (c.nodes[1].live > o->peak.bytes)
            o->peak = curve[o->curve_count - 1];
    }
    o->curve = curve;
}

// Of equal ranges, the later tenant comes first.
static int by_address(const void *left, const void *right)
{
    const uf_tenant *a = left, *b = right;
    return a->bytes.offset != b->bytes.offset ? ORDER(a->bytes.offset, b->bytes.offset)
           : a->bytes.size != b->bytes.size   ? ORDER(b->bytes.size, a->bytes.size)
           : a->first != b->first             ? ORDER(b->first, a->first)
                                              : ORDER(a->tensor, b->tensor);
}

static void measure_extent(uf_arena *temporary, const uf_graph *graph, uf_occupancy *o)
{
    size_t count = (size_t)o->tenant_count;
    uf_tenant *sorted = uf_arena_copy(temporary, o->tenants, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_address);
    uint64_t alignment = UF_MAX(o->buffer->alignment, 1), done = 0;
    for (const uf_tenant *t = sorted; t < sorted + count; t++) {
        uint64_t end = end_of(t->bytes);
        o->high_water = UF_MAX(o->high_water, end);
        end = UF_MAX(end, end + uf_spare_bytes(graph, &graph->tensors[t->tensor]));
        end = UF_MAX(end, end + (alignment - end % alignment) % alignment);
        if (end > done)
            o->ever_used += end - UF_MAX(done, t->bytes.offset);
        done = UF_MAX(done, end);
    }
}

uf_occupancies uf_measure_occupancy(uf_arena *arena, const uf_memory *memory)
{
    uf_arena temporary = {0};
    int32_t count, buffers = 0;
    const uf_tenant *tenants = list_tenants(arena, memory, &count);
    for (int32_t i = 0; i < count; i++)
        buffers += !i || tenants[i].bytes.buffer != tenants[i - 1].bytes.buffer;
    uf_occupancy *list = UF_NEW(arena, uf_occupancy, buffers), *o = list;
    for (int32_t i = 0; i < count; o++) {
        o->buffer = uf_find_buffer(memory->catalog, tenants[i].bytes.buffer);
        o->tenants = &tenants[i];
        for (; i < count && tenants[i].bytes.buffer == o->buffer->id; i++)
            o->tenant_count++;
        draw_curve(arena, &temporary, o);
        measure_extent(&temporary, memory->step->graph, o);
    }
    uf_arena_free(&temporary);
    return (uf_occupancies){list, buffers};
}

static int by_buffer(const void *id, const void *occupancy)
{
    return ORDER(*(const uint32_t *)id, ((const uf_occupancy *)occupancy)->buffer->id);
}

const uf_occupancy *uf_find_occupancy(const uf_occupancies *all, uint32_t buffer)
{
    return all->count
               ? bsearch(&buffer, all->list, (size_t)all->count, sizeof *all->list, by_buffer)
               : NULL;
}

static int by_size(const void *left, const void *right)
{
    const uf_tenant *a = left, *b = right;
    return a->bytes.size != b->bytes.size ? ORDER(b->bytes.size, a->bytes.size) : by_address(a, b);
}

const uf_tenant *uf_live_tenants(uf_arena *arena, const uf_occupancy *occupancy, int32_t node,
                                 int32_t *count)
{
    uf_tenant *live = UF_NEW(arena, uf_tenant, occupancy->tenant_count);
    size_t found = 0;
    for (int32_t i = 0; i < occupancy->tenant_count; i++)
        if (occupancy->tenants[i].first <= node && occupancy->tenants[i].last >= node)
            live[found++] = occupancy->tenants[i];
    qsort(live, found, sizeof *live, by_address);
    *count = 0;
    for (size_t i = 0; i < found; i++)
        if (!*count || end_of(live[i].bytes) > end_of(live[*count - 1].bytes))
            live[(*count)++] = live[i];
    qsort(live, (size_t)*count, sizeof *live, by_size);
    return live;
}

uint64_t uf_live_bytes_at(const uf_occupancy *occupancy, int32_t node)
{
    uint64_t bytes = 0;
    for (int32_t i = 0; i < occupancy->curve_count && occupancy->curve[i].node <= node; i++)
        bytes = occupancy->curve[i].bytes;
    return bytes;
}

// A backend may pad a tensor beyond the alignment, so a hundredth may be left.
bool uf_is_oversized(const uf_occupancy *occupancy)
{
    const uf_buffer *buffer = occupancy->buffer;
    return buffer->usage == UF_USAGE_COMPUTE && occupancy->ever_used < buffer->size &&
           buffer->size - occupancy->ever_used > UF_MAX(buffer->size / 100, buffer->alignment);
}
