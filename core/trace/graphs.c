// The content of a graph frame: one GRAPH record, then a TENSOR record for each tensor.
#include "core/trace/records.h"

#include <stdlib.h>

// Indices are stored as distances, which repeat from layer to layer and so compress away.
static int32_t code_link(uf_codec *codec, int32_t target, int32_t from, int32_t count)
{
    int64_t back = (int64_t)from - target;
    uint64_t link = target == UF_NO_TENSOR ? 0 : back >= 0 ? 2 * back + 1 : -2 * back;
    link = uf_code_u32(codec, (uint32_t)UF_MIN(link, UINT32_MAX));
    if (link == 0)
        return UF_NO_TENSOR;
    int64_t index = link & 1 ? from - (int64_t)(link / 2) : from + (int64_t)(link / 2);
    if (index >= 0 && index < count)
        return (int32_t)index;
    uf_codec_fail(codec, "tensor %d refers to tensor %lld of %d", from, (long long)index, count);
    return UF_NO_TENSOR;
}

static bool shape_is_bounded(const uf_tensor *tensor)
{
    uint64_t elements = 1, span = 0;
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        uint64_t ne = UF_MAX((uint64_t)tensor->ne[d], 1), reach;
        if (__builtin_mul_overflow(elements, ne, &elements) ||
            __builtin_mul_overflow(ne - 1, tensor->nb[d], &reach) || reach > UF_MAX_SIZE)
            return false;
        span += reach;
    }
    return elements <= UF_MAX_SIZE && span <= UF_MAX_SIZE;
}

static void code_layout(uf_codec *codec, uf_tensor *tensor)
{
    uf_code_type(codec, &tensor->type);
    for (int d = 0; d < UF_MAX_DIMS; d++)
        tensor->ne[d] = (int64_t)uf_code_size(codec, (uint64_t)tensor->ne[d]);
    for (int d = 0; d < UF_MAX_DIMS; d++)
        tensor->nb[d] = uf_code_size(codec, tensor->nb[d]);
    uf_codec_require(codec, shape_is_bounded(tensor),
                     "the limit on a tensor's elements and bytes is 2^48, and one has more");
    tensor->buffer = uf_code_u32(codec, tensor->buffer);
    tensor->offset = uf_code_size(codec, tensor->offset);
}

static void code_params(uf_codec *codec, uf_tensor *tensor)
{
    uint32_t count = UF_MAX_PARAMS;
    while (count && !tensor->params[count - 1])
        count--;
    count = uf_code_bounded(codec, count, UF_MAX_PARAMS, "parameters");
    for (uint32_t i = 0; i < count; i++)
        tensor->params[i] = (int32_t)uf_code_u32(codec, (uint32_t)tensor->params[i]);
}

static void code_sources(uf_codec *codec, uf_tensor *tensor, int32_t index, const uf_graph *graph)
{
    uint32_t limit = index < graph->node_count ? UF_MAX_SOURCES : 0, count = limit;
    while (count && tensor->src[count - 1] == UF_NO_TENSOR)
        count--;
    count = uf_code_bounded(codec, count, limit, limit ? "sources" : "sources of a leaf");
    for (uint32_t i = 0; i < UF_MAX_SOURCES; i++)
        tensor->src[i] =
            i < count ? code_link(codec, tensor->src[i], index, graph->tensor_count) : UF_NO_TENSOR;
}

static void code_tensor(uf_codec *codec, uf_tensor *tensor, int32_t index, const uf_graph *graph)
{
    tensor->op_name = uf_code_text(codec, tensor->op_name, UF_MAX_NAME);
    tensor->family = uf_code_text(codec, tensor->family, UF_MAX_NAME);
    code_params(codec, tensor);
    tensor->flags = uf_code_u32(codec, tensor->flags);
    tensor->uses = (int32_t)uf_code_bounded(codec, UF_MAX(tensor->uses, 0), 1 << 30, "uses");
    code_sources(codec, tensor, index, graph);
    tensor->root = code_link(codec, tensor->root, index, graph->tensor_count);
    code_layout(codec, tensor);
    tensor->name = uf_code_text(codec, tensor->name, UF_MAX_NAME);
}

static void code_order(uf_codec *codec, uf_graph *graph)
{
    graph->tensor_count =
        (int32_t)uf_code_bounded(codec, graph->tensor_count, UF_MAX_TENSORS, "tensors in a graph");
    int32_t count = (int32_t)uf_code_count(codec, graph->node_count, graph->tensor_count, "nodes");
    int32_t *order = uf_code_array(codec, graph->program_order, count, sizeof *order);
    bool *seen = uf_alloc(count, sizeof *seen);
    for (int32_t i = 0; i < count; i++) {
        int32_t node = code_link(codec, order ? order[i] : i, i, count);
        if (node == UF_NO_TENSOR || seen[node]) {
            uf_codec_fail(codec, "a graph's program order is not a permutation of its nodes");
            break;
        }
        seen[node] = true;
        if (order && !codec->writing)
            order[i] = node;
    }
    free(seen);
    graph->node_count = count;
    graph->program_order = order;
}

static void check_roots(uf_codec *codec, const uf_graph *graph)
{
    for (int32_t i = 0; i < graph->tensor_count && uf_codec_ok(codec); i++) {
        int32_t root = graph->tensors[i].root;
        if (root != UF_NO_TENSOR && graph->tensors[root].root != UF_NO_TENSOR)
            uf_codec_fail(codec, "the root of tensor %d is itself a view", i);
    }
}

void uf_encode_graph(uf_codec *codec, const uf_graph *graph)
{
    uf_graph copy = *graph;
    size_t mark = uf_record_begin(codec, UF_RECORD_GRAPH);
    code_order(codec, &copy);
    uf_record_end(codec, mark);
    for (int32_t i = 0; i < copy.tensor_count; i++) {
        uf_tensor tensor = graph->tensors[i];
        mark = uf_record_begin(codec, UF_RECORD_TENSOR);
        code_tensor(codec, &tensor, i, graph);
        uf_record_end(codec, mark);
    }
    check_roots(codec, graph);
}

void uf_decode_graph(uf_codec *codec, uf_graph *graph)
{
    *graph = (uf_graph){0};
    int32_t done = 0;
    for (uint64_t type; uf_record_next(codec, &type);) {
        if (type == UF_RECORD_GRAPH && !graph->tensors) {
            code_order(codec, graph);
            graph->tensors = uf_code_array(codec, NULL, graph->tensor_count, sizeof(uf_tensor));
        } else if (type == UF_RECORD_TENSOR && done < graph->tensor_count) {
            uf_tensor *tensor = &graph->tensors[done];
            code_tensor(codec, tensor, done++, graph);
            tensor->op = uf_op_find(tensor->op_name);
        } else if (type == UF_RECORD_GRAPH || type == UF_RECORD_TENSOR) {
            uf_codec_fail(codec, "a graph has more records than it states");
        } else {
            uf_record_skip(codec, type);
        }
    }
    uf_codec_require(codec, graph->tensors && done == graph->tensor_count,
                     "a graph has fewer records than it states");
    if (graph->tensors)
        check_roots(codec, graph);
}
