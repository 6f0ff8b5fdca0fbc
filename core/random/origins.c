#include "core/random/origins.h"

#include "core/attribution/attribution.h"

#include <math.h>

bool uf_moves_values(const uf_tensor *node)
{
    return uf_is_view(node) || node->op == UF_OP_CONT || node->op == UF_OP_DUP ||
           node->op == UF_OP_CPY || node->op == UF_OP_REPEAT || node->op == UF_OP_PAD ||
           node->op == UF_OP_GET_ROWS;
}

const uf_origin *uf_source_origin(const uf_origin *origins, const uf_tensor *node, int slot)
{
    static const uf_origin none = {UF_NO_TENSOR, UF_NO_TENSOR, UF_NO_TENSOR, false, 1};
    int32_t index = node->src[slot];
    for (int hop = 0; index != UF_NO_TENSOR && hop < UF_MOST_HOPS; hop++) {
        if (origins[index].copy_of == UF_NO_TENSOR)
            return &origins[index];
        index = origins[index].copy_of;
    }
    return &none;
}

int uf_constant_slot(const uf_origin *origins, const uf_tensor *node, int usual)
{
    return uf_source_origin(origins, node, usual)->leaf == UF_NO_TENSOR &&
                   uf_source_origin(origins, node, 1 - usual)->leaf != UF_NO_TENSOR
               ? 1 - usual
               : usual;
}

static double power_of(const uf_origin *origins, const uf_tensor *node)
{
    double first = uf_source_origin(origins, node, 0)->power,
           second = uf_source_origin(origins, node, 1)->power;
    double factor = uf_param_float(node, 0);
    switch (node->op) {
    case UF_OP_ADD:
    case UF_OP_SUB:
        return first + second;
    case UF_OP_MUL:
        return first * second;
    case UF_OP_SCALE:
        return uf_source_origin(origins, node, 0)->leaf != UF_NO_TENSOR ? 1
                                                                        : first * factor * factor;
    case UF_OP_IM2COL:
        return second;
    case UF_OP_SIN:
    case UF_OP_COS:
    case UF_OP_TANH:
    case UF_OP_SIGMOID:
        return 1;
    default:
        return uf_moves_values(node) || uf_op_describe(node->op)->class == UF_CLASS_ELEMENTWISE
                   ? first
                   : 1;
    }
}

// The scheduler copies only some experts of a weight, so such a copy has no whole tensor at its
// ends.
static void find_partial_copy(const uf_graph *graph, const uf_event *copy, int32_t *source,
                              int32_t *target)
{
    uf_range from = {copy->other.buffer, copy->other.offset, copy->range.size};
    for (int32_t i = graph->node_count; i < graph->tensor_count && *source == UF_NO_TENSOR; i++)
        if (uf_range_holds(uf_tensor_range(&graph->tensors[i]), from))
            *source = i;
    if (*source == UF_NO_TENSOR)
        return;
    const uf_tensor *whole = &graph->tensors[*source];
    for (int32_t i = graph->node_count; i < graph->tensor_count; i++) {
        const uf_tensor *t = &graph->tensors[i];
        if (t->buffer == copy->range.buffer && uf_same_shape(t, whole) &&
            t->offset + (from.offset - whole->offset) == copy->range.offset)
            *target = i;
    }
}

bool uf_copies_to_leaf(const uf_step *step, int32_t index, int32_t *source, int32_t *target)
{
    if (step->events[index].kind != UF_EVENT_COPY)
        return false;
    uf_copy_tensors(step, index, source, target);
    if (*source == UF_NO_TENSOR)
        find_partial_copy(step->graph, &step->events[index], source, target);
    return *source != UF_NO_TENSOR && *target >= step->graph->node_count && *source != *target;
}

uf_origin *uf_find_origins(uf_arena *arena, const uf_step *step)
{
    const uf_graph *graph = step->graph;
    uf_origin *origins = UF_NEW(arena, uf_origin, graph->tensor_count);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        origins[i] = (uf_origin){UF_NO_TENSOR, UF_NO_TENSOR, UF_NO_TENSOR, false, 1};
    for (int32_t i = 0; i < graph->node_count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        if (node->root != UF_NO_TENSOR && uf_does_work(node))
            origins[node->root].state = true;
        else if (node->root != UF_NO_TENSOR && node->op == UF_OP_PERMUTE)
            origins[node->root].window = i;
    }
    for (int32_t i = graph->node_count; i < graph->tensor_count; i++)
        origins[i].leaf = origins[uf_owner(graph, i)].state ? UF_NO_TENSOR : i;
    for (int32_t i = 0, source, target; i < step->event_count; i++)
        if (uf_copies_to_leaf(step, i, &source, &target))
            origins[target].copy_of = source;
    for (int32_t i = 0; i < graph->node_count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        origins[i].leaf =
            uf_moves_values(node) ? uf_source_origin(origins, node, 0)->leaf : UF_NO_TENSOR;
        origins[i].power = fmin(fmax(power_of(origins, node), 1), 1e4);
    }
    return origins;
}
