#include "replay/ggml/rebuild.h"

#include "core/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Parameters that later releases added to an op. An earlier build would ignore them, compute
// something else and be blamed for it.
static const struct {
    const char *op;
    int param;
    int32_t from; // the lowest value with the new meaning
    const char *since, *what;
} later_meanings[] = {
    {"ROPE", 2, 40, "0.9.5", "interleaved sections"},
    {"ROPE", 15, 1, "0.21.0", "a first rotated dimension"},
    {"PAD", 8, 1, "0.9.5", "circular padding"},
    {"SSM_SCAN", 0, 2, "0.20.0", "several snapshots"},
    {"DSV4_HC_PRE", 1, 1, "0.29.0", "gates"},
};

static bool is_older(const char *version, const char *other)
{
    return strverscmp(version, other) < 0;
}

static bool check_meaning(const uf_ggml_build *build, const uf_tensor *node,
                          const uf_build *recorded, uf_error *error)
{
    if (uf_starts_with(node->op_name, "MAP_CUSTOM") || strcmp(node->op_name, "CUSTOM") == 0)
        return uf_fail(error, UF_CANNOT_RUN, "%s '%s' calls a function of the recorded program",
                       node->op_name, node->name);
    // A version is only a lower bound, so a build is trusted with whatever its own version made.
    const char *version = build->version;
    if (recorded && !is_older(version, recorded->version))
        return true;
    if (node->op == UF_OP_FLASH_ATTN_EXT && node->src[5] != UF_NO_TENSOR &&
        !uf_library_function(build->library, "ggml_flash_attn_ext_rows"))
        return uf_fail(error, UF_CANNOT_RUN,
                       "ggml %s has no FLASH_ATTN_EXT with a list of cache rows, which '%s' needs",
                       version, node->name);
    for (size_t i = 0; i < UF_COUNT(later_meanings); i++)
        if (strcmp(later_meanings[i].op, node->op_name) == 0 &&
            node->params[later_meanings[i].param] >= later_meanings[i].from &&
            is_older(version, later_meanings[i].since))
            return uf_fail(error, UF_CANNOT_RUN, "ggml %s has no %s with %s, which '%s' needs",
                           version, node->op_name, later_meanings[i].what, node->name);
    return true;
}

// Asks the constructor. Older ones ignore the last argument; the smallest shapes suit them all.
static bool counts_snapshots_in_params(const uf_ggml_build *build)
{
    typedef gg_tensor *constructor(gg_context *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *,
                                   gg_tensor *, gg_tensor *, int64_t);
    constructor *make = (constructor *)uf_library_function(build->library, "ggml_gated_delta_net");
    if (!make)
        return false;
    gg_context *context = build->init((gg_context_setup){.size = 1 << 14, .no_alloc = true});
    int f32 = uf_ggml_type_number(build, uf_type_of(UF_TYPE_F32));
    gg_tensor *one = build->new_tensor_1d(context, f32, 1);
    bool counted = make(context, one, one, one, one, one, one, 1)->params[0] == 1;
    build->free(context);
    return counted;
}

static void reshape(gg_tensor *tensor, const int64_t ne[UF_MAX_DIMS])
{
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        tensor->ne[d] = ne[d];
        tensor->nb[d] = d ? tensor->nb[d - 1] * (size_t)ne[d - 1] : sizeof(float);
    }
}

// The delta net has had three forms under one name. With one snapshot they differ only in the
// state's shape and a parameter.
static bool convert_delta_net(const uf_ggml_build *build, const uf_graph *graph,
                              const uf_tensor *node, gg_tensor *out, uf_error *error)
{
    const uf_tensor *v = uf_source(graph, node, 2), *state = uf_source(graph, node, 5);
    if (!v || !state || uf_elements(v) == 0)
        return true;
    int64_t size = v->ne[0], heads = v->ne[1], sequences = v->ne[3];
    int64_t snapshots = (node->ne[1] - v->ne[2] * sequences) / (size * sequences);
    bool in_params = counts_snapshots_in_params(build);
    bool in_state = !in_params && !is_older(build->version, "0.12.0");
    if (in_params ? node->params[0] > 0
                  : node->params[0] == 0 &&
                        (in_state ? state->ne[0] == size * size * heads && state->ne[1] == snapshots
                                  : snapshots == 1))
        return true;
    if (snapshots != 1 || uf_does_work(state))
        return uf_fail(error, UF_CANNOT_RUN,
                       "ggml %s keeps the state of GATED_DELTA_NET '%s' in another form",
                       build->version, node->name);
    out->params[0] = in_params;
    reshape(out->src[5], in_params ? (int64_t[]){size, size, heads, sequences}
                                   : (int64_t[]){size * size * heads, 1, sequences, 1});
    return true;
}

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
    if (in->op == UF_OP_SSM_SCAN && out->params[0] == 0)
        out->params[0] = 1;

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
    rebuilt->graph = (gg_graph){
        .capacity = graph->tensor_count,
        .node_count = graph->node_count,
        .leaf_count = graph->tensor_count - graph->node_count,
        .nodes = list,
        .leaves = list + graph->node_count,
        .uses = UF_NEW(arena, int32_t, slots),
        .slot_count = slots,
        .slot_taken = UF_NEW(arena, uint32_t, slots / 32 + 1),
        .slot_keys = UF_NEW(arena, gg_tensor *, slots),
    };
    for (int32_t i = 0; i < graph->tensor_count; i++)
        gg_graph_set_uses(&rebuilt->graph, list[i], graph->tensors[i].uses);
    // A graph without a hash was made on the spot, and has other indices.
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
            (!check_meaning(build, node, recorded, error) ||
             (node->op == UF_OP_GATED_DELTA_NET &&
              !convert_delta_net(build, graph, node, rebuilt->tensors[i], error))))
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
