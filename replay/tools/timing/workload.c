#include "replay/tools/timing/workload.h"

#include "core/base/containers.h"

#include <inttypes.h>

static const char *with_shape(uf_arena *arena, const char *before, const uf_tensor *tensor)
{
    int dims = UF_MAX_DIMS;
    while (dims > 1 && tensor->ne[dims - 1] == 1)
        dims--;
    const char *text =
        uf_arena_printf(arena, "%s%s%s", before, *before ? " " : "", tensor->type.name);
    for (int d = 0; d < dims; d++)
        text = uf_arena_printf(arena, "%s%c%" PRId64, text, d ? ',' : '[', tensor->ne[d]);
    return uf_arena_printf(arena, "%s]", text);
}

static double bytes_of(const uf_tensor *tensor, uint64_t elements)
{
    return (double)UF_MIN(elements, uf_elements(tensor)) / tensor->type.block * tensor->type.size;
}

// Indices pick a few rows or experts out of many.
static uint64_t elements_read(const uf_graph *graph, const uf_tensor *node, int slot)
{
    const uf_tensor *source = uf_source(graph, node, slot), *ids = uf_source(graph, node, 2);
    if (node->op == UF_OP_GET_ROWS && slot == 0)
        return uf_elements(node);
    if (node->op == UF_OP_MUL_MAT_ID && slot == 0 && ids)
        return (uint64_t)source->ne[0] * (uint64_t)source->ne[1] * uf_elements(ids);
    if (node->op == UF_OP_ADD_ID && slot == 1)
        return uf_elements(node);
    return uf_elements(source);
}

static uint64_t elements_written(const uf_graph *graph, const uf_tensor *node)
{
    const uf_tensor *rows = node->op == UF_OP_SET_ROWS ? uf_source(graph, node, 0) : NULL;
    return uf_elements(rows ? rows : node);
}

static double operations_of(const uf_graph *graph, const uf_tensor *node)
{
    const uf_tensor *a = uf_source(graph, node, 0), *b = uf_source(graph, node, 1);
    double results = (double)uf_elements(node);
    if (!a || !b)
        return 0;
    switch (node->op) {
    case UF_OP_MUL_MAT:
    case UF_OP_MUL_MAT_ID:
        return 2 * results * (double)a->ne[0];
    case UF_OP_OUT_PROD:
        return 2 * results * (double)a->ne[1];
    case UF_OP_CONV_2D:
        return 2 * results * (double)a->ne[0] * (double)a->ne[1] * (double)a->ne[2];
    case UF_OP_FLASH_ATTN_EXT: // each query meets each key, and each result each value
        return 2 * ((double)uf_elements(a) + results) * (double)b->ne[1];
    default:
        return 0;
    }
}

static bool is_listed(const int32_t *list, int32_t tensor)
{
    for (ptrdiff_t i = 0; i < arrlen(list); i++)
        if (list[i] == tensor)
            return true;
    return false;
}

uf_workload uf_workload_of(uf_arena *arena, const uf_graph *graph, int32_t first, int32_t count)
{
    uf_workload work = {.shape = ""};
    int32_t *read = NULL;
    for (int32_t i = first; i < first + count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        if (!uf_does_work(node))
            continue;
        work.operations += operations_of(graph, node);
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
            if (node->src[slot] == UF_NO_TENSOR || !uf_reads_source(node, slot))
                continue;
            int32_t maker = uf_behind_views(graph, node->src[slot]);
            bool inner = maker >= first && maker < i;
            if (!inner && !is_listed(read, node->src[slot])) {
                const uf_tensor *source = uf_source(graph, node, slot);
                work.shape = with_shape(arena, work.shape, source);
                work.bytes += bytes_of(source, elements_read(graph, node, slot));
            }
            arrput(read, inner ? maker : node->src[slot]);
        }
    }
    work.shape = uf_arena_printf(arena, "%s%s->", work.shape, *work.shape ? " " : "");
    for (int32_t i = first; i < first + count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        if (uf_does_work(node) && !is_listed(read, i)) {
            work.shape = with_shape(arena, work.shape, node);
            work.bytes += bytes_of(node, elements_written(graph, node));
        }
    }
    arrfree(read);
    return work;
}
