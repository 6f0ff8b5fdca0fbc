#include "replay/worker/compare/snapshot.h"

#include "core/base/hash.h"
#include "core/graph/bulk.h"
#include "core/graph/values.h"

#include <math.h>
#include <string.h>

static uf_host_copy *find_copy(const uf_snapshot *snapshot, int32_t tensor)
{
    int32_t owner = uf_owner(snapshot->graph, tensor);
    for (size_t i = 0; i < snapshot->count; i++)
        if (snapshot->copies[i].owner == owner &&
            snapshot->copies[i].range.buffer == snapshot->graph->tensors[tensor].buffer)
            return &snapshot->copies[i];
    return NULL;
}

static void include(uf_snapshot *snapshot, int32_t tensor, bool written)
{
    uf_range range = uf_tensor_range(&snapshot->graph->tensors[tensor]);
    if (range.size == 0)
        return;
    uf_host_copy *copy = find_copy(snapshot, tensor);
    if (!copy) {
        copy = &snapshot->copies[snapshot->count++];
        *copy = (uf_host_copy){.owner = uf_owner(snapshot->graph, tensor), .range = range};
    }
    uint64_t end = UF_MAX(copy->range.offset + copy->range.size, range.offset + range.size);
    copy->range.offset = UF_MIN(copy->range.offset, range.offset);
    copy->range.size = end - copy->range.offset;
    copy->written = copy->written || written;
}

bool uf_snapshot_read(uf_arena *arena, uf_engine *engine, const uf_slice *nodes,
                      uf_snapshot *snapshot, uf_error *error)
{
    size_t most = (size_t)nodes->count * (1 + UF_MAX_SOURCES);
    *snapshot = (uf_snapshot){nodes->graph, UF_NEW(arena, uf_host_copy, most), 0};
    for (int32_t i = nodes->first; i < nodes->first + nodes->count; i++) {
        const uf_tensor *node = &nodes->graph->tensors[i];
        if (!uf_does_work(node))
            continue;
        include(snapshot, i, true);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (node->src[slot] != UF_NO_TENSOR)
                include(snapshot, node->src[slot], uf_writes_source(node, slot));
    }
    for (uf_host_copy *copy = snapshot->copies; copy < snapshot->copies + snapshot->count; copy++) {
        copy->bytes = uf_arena_reserve(arena, copy->range.size);
        if (!engine->calls->read(engine, copy->range, copy->bytes, error))
            return false;
    }
    return true;
}

bool uf_is_own_result(const uf_slice *nodes, const uf_host_copy *copy)
{
    return copy->owner >= nodes->first && copy->owner < nodes->first + nodes->count &&
           uf_does_work(&nodes->graph->tensors[copy->owner]);
}

uf_snapshot uf_snapshot_fork(uf_arena *arena, const uf_snapshot *snapshot)
{
    uf_snapshot fork = *snapshot;
    fork.copies =
        uf_arena_copy(arena, snapshot->copies, snapshot->count * sizeof *snapshot->copies);
    for (uf_host_copy *copy = fork.copies; copy < fork.copies + fork.count; copy++)
        if (copy->written)
            copy->bytes = uf_bulk_clone(arena, copy->bytes, copy->range.size);
    return fork;
}

uint8_t *uf_snapshot_at(const uf_snapshot *snapshot, int32_t tensor)
{
    static uint8_t nothing[1];
    uf_range range = uf_tensor_range(&snapshot->graph->tensors[tensor]);
    const uf_host_copy *copy = range.size ? find_copy(snapshot, tensor) : NULL;
    return copy ? copy->bytes + (range.offset - copy->range.offset) : nothing;
}

static void link_graph(uf_isolated_node *isolated)
{
    isolated->graph.tensors = isolated->tensors;
    isolated->graph.program_order = &isolated->order;
}

uf_isolated_node *uf_isolate_node(uf_arena *arena, const uf_snapshot *snapshot, int32_t node)
{
    uf_isolated_node *s = UF_NEW(arena, uf_isolated_node, 1);
    s->graph.node_count = s->graph.tensor_count = 1;
    s->tensors[0] = snapshot->graph->tensors[node];
    s->tensors[0].root = UF_NO_TENSOR;
    s->data[0] = uf_snapshot_at(snapshot, node);
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int32_t source = s->tensors[0].src[slot];
        if (source == UF_NO_TENSOR)
            continue;
        int32_t at = s->tensors[0].src[slot] = s->graph.tensor_count++;
        const uf_tensor *original = &snapshot->graph->tensors[source];
        uf_tensor *leaf = &s->tensors[at];
        *leaf = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 0, 0, 0, 0);
        leaf->name = original->name;
        leaf->type = original->type;
        leaf->buffer = original->buffer;
        leaf->offset = original->offset;
        leaf->uses = 1;
        memcpy(leaf->ne, original->ne, sizeof leaf->ne);
        memcpy(leaf->nb, original->nb, sizeof leaf->nb);
        const uf_host_copy *copy = find_copy(snapshot, source);
        s->data[at] = uf_snapshot_at(snapshot, source);
        s->resident[at] = copy && !copy->written;
    }
    link_graph(s);
    return s;
}

uf_isolated_node *uf_isolated_node_copy(uf_arena *arena, const uf_isolated_node *isolated)
{
    uf_isolated_node *copy = uf_arena_copy(arena, isolated, sizeof *isolated);
    link_graph(copy);
    return copy;
}

// Twice the largest error of the rounding in question.
typedef struct perturbation {
    double relative, absolute;
    int64_t block; // if not 0, `relative` is of the largest magnitude among this many elements
} perturbation;

// Products convert their activations to suit the other operand: to 8 bits a block, or to 16.
static perturbation perturbation_for(const uf_isolated_node *s, int slot)
{
    const uf_tensor *node = &s->tensors[0];
    bool product =
        node->op == UF_OP_MUL_MAT || node->op == UF_OP_MUL_MAT_ID || node->op == UF_OP_OUT_PROD;
    bool attention = node->op == UF_OP_FLASH_ATTN_EXT;
    if (!product && !attention)
        return (perturbation){0x1p-20, 0, 0};
    const uf_tensor *other = uf_source(&s->graph, node, product ? 0 : 1);
    if (slot != (product ? 1 : 0) || !other)
        return (perturbation){0};
    if (other->type.block > 1)
        return (perturbation){1.0 / 127, 0, other->type.block};
    return (perturbation){other->type.id == UF_TYPE_BF16 ? 0x1p-7 : 0x1p-10, 0x1p-24, 0};
}

static void perturb_row(double *row, int64_t width, perturbation amount, uint64_t *seed)
{
    int64_t block = amount.block ? amount.block : 1;
    for (int64_t start = 0; start < width; start += block) {
        int64_t end = UF_MIN(width, start + block);
        double largest = 0;
        for (int64_t i = start; i < end; i++)
            largest = isfinite(row[i]) ? fmax(largest, fabs(row[i])) : largest;
        for (int64_t i = start; i < end && largest > 0; i++)
            row[i] += (largest * amount.relative + amount.absolute) * uf_random_unit(seed);
    }
}

uf_isolated_node *uf_isolated_node_perturb(uf_arena *arena, const uf_isolated_node *isolated,
                                           uint64_t *seed)
{
    uf_isolated_node *s = uf_isolated_node_copy(arena, isolated);
    uf_tensor *node = &s->tensors[0];
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int32_t at = node->src[slot];
        perturbation amount = perturbation_for(s, slot);
        // A source that shares the output's memory is its target, or is changed in place.
        if (at == UF_NO_TENSOR || amount.relative == 0 || s->tensors[at].type.id != UF_TYPE_F32 ||
            s->data[at] == s->data[0] || uf_elements(&s->tensors[at]) == 0)
            continue;
        const uf_tensor *source = &s->tensors[at];
        uint8_t *data = uf_arena_copy(arena, s->data[at], uf_span(source));
        double *row = UF_NEW(arena, double, source->ne[0]);
        for (uint64_t r = 0; r < uf_rows(source); r++) {
            uf_decode_row(source, data, r, row);
            perturb_row(row, source->ne[0], amount, seed);
            uf_encode_row(source, data, r, row);
        }
        s->data[at] = data;
        s->resident[at] = false;
    }
    // An angle in single precision is off in proportion to the position.
    if (node->op == UF_OP_ROPE) {
        enum { FREQUENCY_SCALE = 6 };
        float scale = uf_param_float(node, FREQUENCY_SCALE) * (1 + 0x1p-21F);
        memcpy(&node->params[FREQUENCY_SCALE], &scale, sizeof scale);
    }
    return s;
}
