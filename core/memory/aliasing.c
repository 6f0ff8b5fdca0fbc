// Invocations run in any order, so an input may be overwritten only by the very invocation, or the
// very workgroup, that has read it: every node on the way must keep to its element or its row,
// and the output must lie exactly on the input.
#include "core/memory/aliasing.h"

#include "core/memory/footprint.h"

#include <string.h>

// How far apart the input that a kernel needs can be from the output that it makes.
typedef enum reach { ELEMENT, ROW, UNKNOWN, ANYWHERE } reach;

enum { MAX_FOLLOWED = 64 };

static bool picks(uf_op op)
{
    return op == UF_OP_ARGSORT || op == UF_OP_TOP_K;
}

static reach reach_of(const uf_fused *kernel, const uf_tensor *node, int slot)
{
    switch (node->op) {
    case UF_OP_UNKNOWN:
        return UNKNOWN;
    case UF_OP_PERMUTE:
    case UF_OP_TRANSPOSE:
        return ANYWHERE;
    case UF_OP_VIEW:
        return uf_source(kernel->graph, node, slot)->offset == node->offset ? ELEMENT : ANYWHERE;
    case UF_OP_ACC:
    case UF_OP_SET:
        return slot == 0 ? ELEMENT : ANYWHERE;
    case UF_OP_ADD_ID:
    case UF_OP_ROPE:
    case UF_OP_ROPE_BACK:
        if (slot)
            return ANYWHERE;
        break;
    case UF_OP_MUL_MAT:
        return kernel->transform && slot == 1 ? ROW : ANYWHERE;
    case UF_OP_SUM_ROWS:
    case UF_OP_MEAN:
    case UF_OP_ARGMAX:
    case UF_OP_ARGSORT:
    case UF_OP_TOP_K:
        return ROW;
    default:
        break;
    }
    uf_op_class class = uf_op_describe(node->op)->class;
    return class == UF_CLASS_GENERAL ? ANYWHERE : class == UF_CLASS_ROWWISE ? ROW : ELEMENT;
}

// The widest reach on any way from the source through the kernel's nodes.
static reach reach_through(const uf_fused *kernel, int32_t node, int slot)
{
    const uf_tensor *tensors = kernel->graph->tensors;
    int32_t reached[MAX_FOLLOWED] = {node}, count = 1;
    reach widest = reach_of(kernel, &tensors[node], slot);
    for (int32_t k = 0; k < kernel->node_count; k++) {
        const uf_tensor *later = &tensors[kernel->nodes[k]];
        bool depends = false;
        for (int s = 0; s < UF_MAX_SOURCES && kernel->nodes[k] > node; s++) {
            for (int32_t i = 0; i < count && later->src[s] != UF_NO_TENSOR; i++) {
                if (later->src[s] != reached[i] && tensors[later->src[s]].root != reached[i])
                    continue;
                depends = true;
                widest = UF_MAX(widest, reach_of(kernel, later, s));
                if (uf_elements(later) > uf_elements(&tensors[later->src[s]]))
                    widest = ANYWHERE; // broadcast
            }
        }
        if (depends && count == MAX_FOLLOWED)
            return UNKNOWN;
        if (depends)
            reached[count++] = kernel->nodes[k];
    }
    return widest;
}

static bool same_row_layout(const uf_tensor *a, const uf_tensor *b)
{
    for (int d = 1; d < UF_MAX_DIMS; d++)
        if (a->ne[d] != b->ne[d] || (a->ne[d] > 1 && a->nb[d] != b->nb[d]))
            return false;
    return true;
}

// Each row of the output starts on the same row of the input, and stays within it.
static bool rows_on_rows(const uf_tensor *input, const uf_tensor *output)
{
    return input->offset == output->offset && input->nb[0] == output->nb[0] &&
           input->type.size == output->type.size && input->type.block == output->type.block &&
           input->ne[0] >= output->ne[0] && same_row_layout(input, output);
}

static uint64_t first_row_end(const uf_tensor *tensor)
{
    uf_tensor row = *tensor;
    row.ne[1] = row.ne[2] = row.ne[3] = 1;
    return row.offset + uf_span(&row);
}

// No row of the output meets another row of the input than its own.
static bool rows_by_rows(const uf_tensor *input, const uf_tensor *output)
{
    uint64_t from = UF_MIN(input->offset, output->offset);
    uint64_t width = UF_MAX(first_row_end(input), first_row_end(output)) - from;
    for (int d = 1; d < UF_MAX_DIMS; d++)
        if (input->ne[d] > 1 && input->nb[d] < width)
            return false;
    return same_row_layout(input, output);
}

static bool is_routing(const uf_fused *kernel)
{
    bool found = false;
    for (int32_t k = 0; k < kernel->node_count; k++) {
        const uf_tensor *node = &kernel->graph->tensors[kernel->nodes[k]];
        found |= picks(node->op);
        if (!picks(node->op) && node->op != UF_OP_GET_ROWS && node->op != UF_OP_SUM_ROWS &&
            node->op != UF_OP_SET_ROWS && uf_op_describe(node->op)->class == UF_CLASS_GENERAL)
            return false;
    }
    return found && kernel->node_count > 1;
}

// Whether a workgroup has all that `node` reads for its row before it stores anything. Top-k
// holds the row in registers or scratch, and a norm hands it to a ROPE through shared memory.
static bool loads_row_first(const uf_fused *kernel, int32_t node)
{
    const uf_tensor *tensors = kernel->graph->tensors;
    return is_routing(kernel) ||
           (kernel->node_count > 2 && tensors[kernel->nodes[0]].op == UF_OP_RMS_NORM &&
            tensors[kernel->nodes[1]].op == UF_OP_MUL &&
            tensors[kernel->nodes[2]].op == UF_OP_ROPE && node < kernel->nodes[2]);
}

static bool is_safe_after_row_load(const uf_fused *kernel, const uf_tensor *input,
                                   const uf_tensor *output)
{
    // A workgroup has a row of what is sorted, however that was gathered.
    const uf_tensor *first = &kernel->graph->tensors[kernel->nodes[0]];
    uint64_t rows = uf_rows(first->op == UF_OP_GET_ROWS ? output : first);
    // What is picked from is what was sorted, in another shape.
    const uf_tensor *sorted = uf_source(kernel->graph, first, 0);
    if (picks(first->op) && sorted && uf_is_contiguous(sorted) && uf_is_contiguous(input) &&
        input->offset == sorted->offset && uf_span(input) == uf_span(sorted))
        input = sorted;
    return rows == 1 || (uf_rows(input) == rows && output->op != UF_OP_SET_ROWS &&
                         (uf_tensors_coincide(input, output) || rows_by_rows(input, output)));
}

uf_aliasing uf_classify_aliasing(const uf_fused *kernel, int32_t node, int slot, int32_t output)
{
    const uf_tensor *reader = &kernel->graph->tensors[node], *out = &kernel->graph->tensors[output];
    const uf_tensor *in = uf_source(kernel->graph, reader, slot);
    if (loads_row_first(kernel, node))
        return is_safe_after_row_load(kernel, in, out) ? UF_ALIAS_LEGAL : UF_ALIAS_HARMFUL;
    // The delta net keeps each column of its state in one invocation from start to end.
    if (reader->op == UF_OP_GATED_DELTA_NET && slot == 5 && out->op == UF_OP_CPY &&
        in->offset == out->offset)
        return UF_ALIAS_LEGAL;

    // A scan does too. Indices say which states of the cache it reads.
    if (reader->op == UF_OP_SSM_SCAN && slot == 0 && out->op == UF_OP_CPY &&
        out->offset >= in->offset && (out->offset - in->offset) % UF_MAX(in->nb[3], 1) == 0)
        return UF_ALIAS_LEGAL;

    bool exact = uf_tensors_coincide(in, out);
    // An op that returns a view of its source is in place by its own definition.
    if (exact && node == output && out->root == uf_owner(kernel->graph, reader->src[slot]) &&
        slot == 0)
        return UF_ALIAS_LEGAL;
    // A lone element cannot be stored before all that it depends on has been read.
    bool lone = uf_elements(out) == 1;
    switch (reach_through(kernel, node, slot)) {
    case ELEMENT:
    case ROW:
        return exact || lone || rows_on_rows(in, out) ? UF_ALIAS_LEGAL : UF_ALIAS_HARMFUL;
    case UNKNOWN:
        return UF_ALIAS_UNKNOWN;
    default:
        return lone ? UF_ALIAS_LEGAL : UF_ALIAS_HARMFUL;
    }
}

static bool find_harm(const uf_graph *graph, const uf_site *site, int32_t *output, int32_t *source)
{
    int32_t nodes[UF_MAX_FUSED] = {0}, count = UF_MIN(site->count, (int32_t)UF_MAX_FUSED);
    for (int32_t k = 0; k < count; k++)
        nodes[k] = site->first + k;
    const uf_tensor *last = &graph->tensors[site->first + count - 1];
    uf_fused kernel = {graph, nodes, count, last->op == UF_OP_MUL_MAT && last->params[1]};
    for (int32_t i = 0; i < site->output_count * count * UF_MAX_SOURCES; i++) {
        int32_t node = nodes[i / UF_MAX_SOURCES % count], slot = i % UF_MAX_SOURCES;
        *output = site->outputs[i / UF_MAX_SOURCES / count];
        *source = graph->tensors[node].src[slot];
        if (*source == UF_NO_TENSOR || !uf_reads_source(&graph->tensors[node], slot))
            continue;
        int32_t producer = uf_behind_views(graph, *source);
        if ((producer < site->first || producer > node) &&
            uf_tensors_meet(&graph->tensors[*source], &graph->tensors[*output]) &&
            uf_classify_aliasing(&kernel, node, slot, *output) == UF_ALIAS_HARMFUL)
            return true;
    }
    return false;
}

bool uf_fusion_would_harm(const uf_backend_profile *profile, const uf_graph *graph, uf_site *site,
                          int32_t *output, int32_t *source)
{
    for (uf_site tried = *site;;) {
        bool counts =
            tried.count == site->count || strcmp(tried.rule->since, site->rule->since) != 0;
        if (counts && find_harm(graph, &tried, output, source)) {
            *site = tried;
            return true;
        }
        if (!uf_site_at(profile, graph, tried.first, tried.first + tried.count - 1, NULL, &tried))
            return false;
    }
}
