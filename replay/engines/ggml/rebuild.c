#include "replay/engines/ggml/rebuild.h"

#include "replay/engines/ggml/op_versions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool describe(const uf_ggml_build *build, const uf_graph *graph, int32_t index,
                     gg_tensor **tensors, uf_error *error)
{
    const uf_tensor *in = &graph->tensors[index];
    gg_tensor *out = tensors[index];
    out->type = uf_ggml_type_number(build, in->type);
    if (out->type < 0)
        return uf_fail(error, UF_CANNOT_RUN, "ggml %s has no type %s, which '%s' needs",
                       build->version, in->type.name, in->name);

    memcpy(out->params, in->params, sizeof out->params);
    int number = uf_ggml_op_number(build, in->family, in->op_name);
    out->op = *in->family ? uf_ggml_op_number(build, "", in->family) : number;
    if (*in->family)
        out->params[0] = number;
    bool runs = index < graph->node_count && uf_does_work(in);
    if (runs && (number < 0 || out->op < 0))
        return uf_fail(error, UF_CANNOT_RUN, "ggml %s has no op %s, which '%s' needs",
                       build->version, in->op_name, in->name);
    // Only whether it has an op can matter of a tensor that is not computed here.
    if (number < 0 || out->op < 0)
        out->op = uf_ggml_op_number(build, "", "VIEW");
    // A build without the flag would compute every node.
    if (index < graph->node_count && !(in->flags & UF_FLAG_COMPUTE) && !build->abi.has_compute_flag)
        out->op = uf_ggml_op_number(build, "", "NONE");

    for (int d = 0; d < UF_MAX_DIMS; d++) {
        out->ne[d] = in->ne[d];
        out->nb[d] = in->nb[d];
    }
    out->flags = (int32_t)in->flags;
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        out->src[slot] = in->src[slot] == UF_NO_TENSOR ? NULL : tensors[in->src[slot]];
    if (in->root != UF_NO_TENSOR) {
        out->root = tensors[in->root];
        out->root_offset = in->offset - graph->tensors[in->root].offset;
    }
    snprintf(out->name, sizeof out->name, "%s", in->name);
    return true;
}

static void link_graph(uf_rebuilt *rebuilt, const uf_graph *graph, const uf_replay_options *options)
{
    uf_arena *arena = &rebuilt->arena;
    size_t count = (size_t)graph->tensor_count, slots = 2 * count + 1;
    gg_tensor **list = uf_arena_copy(arena, rebuilt->tensors, count * sizeof *list);
    gg_tensor **nodes = UF_NEW(arena, gg_tensor *, count + 1);
    memcpy(nodes, list, count * sizeof *list);
    rebuilt->graph = (gg_graph){
        .capacity = graph->tensor_count,
        .node_count = graph->node_count,
        .leaf_count = graph->tensor_count - graph->node_count,
        .nodes = nodes,
        .leaves = list + graph->node_count,
        .uses = UF_NEW(arena, int32_t, slots),
        .slot_count = slots,
        .slot_taken = UF_NEW(arena, uint32_t, slots / 32 + 1),
        .slot_keys = UF_NEW(arena, gg_tensor *, slots),
    };
    for (int32_t i = 0; i < graph->tensor_count; i++)
        gg_graph_set_uses(&rebuilt->graph, list[i], graph->tensors[i].uses);
    // A graph without a hash is not from the trace, and has other indices.
    for (uint32_t i = 0; graph->hash && i < options->unfused_node_count; i++) {
        int32_t node = options->unfused_nodes[i];
        if (node >= 0 && node < graph->node_count)
            gg_graph_set_uses(&rebuilt->graph, list[node],
                              UF_MIN(graph->tensors[node].uses, INT32_MAX - 1) + 1);
    }
}

uf_rebuilt *uf_rebuild(const uf_ggml_build *build, const uf_graph *graph, const uf_build *recorded,
                       const uf_replay_options *options, uf_error *error)
{
    uf_rebuilt *rebuilt = uf_alloc(1, sizeof *rebuilt);
    rebuilt->hash = graph->hash;
    rebuilt->tensors = UF_NEW(&rebuilt->arena, gg_tensor *, (size_t)graph->tensor_count);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        rebuilt->tensors[i] = uf_arena_alloc(&rebuilt->arena, 1, build->abi.tensor_size);
    for (int32_t i = 0; i < graph->tensor_count; i++)
        if (!describe(build, graph, i, rebuilt->tensors, error))
            goto error;
    for (int32_t i = 0; i < graph->node_count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        if (uf_does_work(node) &&
            !uf_ggml_translate(build, recorded, graph, node, rebuilt->tensors[i], error))
            goto error;
    }
    link_graph(rebuilt, graph, options);
    return rebuilt;

error:
    uf_rebuilt_free(rebuilt);
    return NULL;
}

void uf_rebuilt_free(uf_rebuilt *rebuilt)
{
    if (rebuilt)
        uf_arena_free(&rebuilt->arena);
    free(rebuilt);
}
