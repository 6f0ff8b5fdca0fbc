#include "core/graph/graph.h"

#include <string.h>

uint64_t uf_elements(const uf_tensor *tensor)
{
    return (uint64_t)tensor->ne[0] * uf_rows(tensor);
}

uint64_t uf_rows(const uf_tensor *tensor)
{
    return (uint64_t)tensor->ne[1] * (uint64_t)tensor->ne[2] * (uint64_t)tensor->ne[3];
}

uint64_t uf_span(const uf_tensor *tensor)
{
    if (uf_elements(tensor) == 0)
        return 0;
    uint64_t blocks = (uint64_t)tensor->ne[0] / tensor->type.block;
    uint64_t span = tensor->type.size + (blocks ? blocks - 1 : 0) * tensor->nb[0];
    for (int d = 1; d < UF_MAX_DIMS; d++)
        span += (uint64_t)(tensor->ne[d] - 1) * tensor->nb[d];
    return span;
}

uf_range uf_tensor_range(const uf_tensor *tensor)
{
    return (uf_range){tensor->buffer, tensor->offset, uf_span(tensor)};
}

bool uf_is_contiguous(const uf_tensor *tensor)
{
    uint64_t stride = tensor->type.size;
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        uint64_t steps = (uint64_t)tensor->ne[d] / (d ? 1 : tensor->type.block);
        if (steps != 1 && tensor->nb[d] != stride)
            return false;
        stride *= steps;
    }
    return true;
}

bool uf_same_shape(const uf_tensor *a, const uf_tensor *b)
{
    return memcmp(a->ne, b->ne, sizeof a->ne) == 0;
}

float uf_param_float(const uf_tensor *tensor, int index)
{
    float value;
    memcpy(&value, &tensor->params[index], sizeof value);
    return value;
}

bool uf_is_view(const uf_tensor *tensor)
{
    return tensor->op != UF_OP_NONE && uf_op_describe(tensor->op)->class == UF_CLASS_EMPTY;
}

bool uf_does_work(const uf_tensor *node)
{
    return uf_op_describe(node->op)->class != UF_CLASS_EMPTY && (node->flags & UF_FLAG_COMPUTE) &&
           uf_elements(node) > 0;
}

bool uf_reads_source(const uf_tensor *node, int slot)
{
    switch (node->op) {
    case UF_OP_CPY:
        return slot != 1;
    case UF_OP_SET_ROWS:
        return slot != 2;
    case UF_OP_IM2COL:
    case UF_OP_IM2COL_3D:
    case UF_OP_FILL:
        return slot != 0;
    default:
        return true;
    }
}

bool uf_writes_source(const uf_tensor *node, int slot)
{
    return (slot == 2 || slot == 3) && node->src[slot] != UF_NO_TENSOR &&
           strcmp(node->op_name, "OPT_STEP_ADAMW") == 0;
}

int32_t uf_owner(const uf_graph *graph, int32_t index)
{
    int32_t root = graph->tensors[index].root;
    return root == UF_NO_TENSOR ? index : root;
}

int32_t uf_behind_views(const uf_graph *graph, int32_t index)
{
    // Counted, because a hostile trace can make long chains of views, or views of each other.
    enum { MAX_VIEWS = 64 };
    for (int32_t steps = 0; steps < MAX_VIEWS; steps++) {
        const uf_tensor *tensor = &graph->tensors[index];
        if (!uf_is_view(tensor))
            return index;
        if (tensor->src[0] == UF_NO_TENSOR)
            break;
        index = tensor->src[0];
    }
    return uf_owner(graph, index);
}

const uf_tensor *uf_source(const uf_graph *graph, const uf_tensor *node, int slot)
{
    return node->src[slot] == UF_NO_TENSOR ? NULL : &graph->tensors[node->src[slot]];
}

bool uf_ranges_meet(uf_range a, uf_range b)
{
    return a.buffer == b.buffer && a.size && b.size && a.offset < b.offset + b.size &&
           b.offset < a.offset + a.size;
}

bool uf_range_holds(uf_range outer, uf_range inner)
{
    return outer.buffer == inner.buffer && inner.offset >= outer.offset &&
           inner.size <= outer.size && inner.offset - outer.offset <= outer.size - inner.size;
}

uf_tensor uf_tensor_make(uf_op op, uf_type_id type, int64_t ne0, int64_t ne1, int64_t ne2,
                         int64_t ne3)
{
    const uf_op_info *info = uf_op_describe(op);
    uf_tensor tensor = {
        .name = "",
        .op_name = info->name,
        .family = info->family,
        .op = op,
        .type = uf_type_of(type),
        .ne = {ne0, ne1, ne2, ne3},
        .flags = op == UF_OP_NONE ? 0 : UF_FLAG_COMPUTE,
        .root = UF_NO_TENSOR,
    };
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        tensor.src[slot] = UF_NO_TENSOR;
    tensor.nb[0] = tensor.type.size;
    tensor.nb[1] = tensor.nb[0] * ((uint64_t)ne0 / tensor.type.block);
    tensor.nb[2] = tensor.nb[1] * (uint64_t)ne1;
    tensor.nb[3] = tensor.nb[2] * (uint64_t)ne2;
    return tensor;
}

uf_graph *uf_graph_copy(uf_arena *arena, const uf_graph *graph)
{
    uf_graph *copy = uf_arena_copy(arena, graph, sizeof *graph);
    copy->tensors =
        uf_arena_copy(arena, graph->tensors, (size_t)graph->tensor_count * sizeof(uf_tensor));
    copy->program_order =
        uf_arena_copy(arena, graph->program_order, (size_t)graph->node_count * sizeof(int32_t));
    for (int32_t i = 0; i < copy->tensor_count; i++) {
        uf_tensor *tensor = &copy->tensors[i];
        tensor->name = uf_arena_text(arena, tensor->name);
        tensor->op_name = uf_arena_text(arena, tensor->op_name);
        tensor->family = uf_arena_text(arena, tensor->family);
        tensor->type.name = uf_arena_text(arena, tensor->type.name);
    }
    return copy;
}
