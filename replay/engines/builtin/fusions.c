#include "replay/engines/builtin/fusions.h"

#include "core/base/containers.h"
#include "core/memory/footprint.h"
#include "replay/engines/builtin/patterns.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define F(name) (1U << UF_FUSE_##name)
#define ALL_INPUTS UINT32_MAX

typedef struct rule {
    uint32_t fusions; // the switches that it needs
    uf_op first;
    uf_pattern *match;
    uf_lowering *lower;
    const char *kernel; // NULL for "add+add", and so on by the number of nodes
    // A bit per input of the operation: the thread that writes an element is the last to read the
    // same element of this input, so the two may lie exactly on each other. Others may not touch.
    uint32_t in_place;
} rule;

// The first that matches and passes the guard wins.
static const rule rules[] = {
    {F(SIGNED_HADAMARD), UF_OP_MUL, uf_match_signed_hadamard, uf_lower_fwht, "fwht_signed_f32", 0},
    {F(GDN_BETA_SIGMOID) | F(GDN_STATE_COPY), UF_OP_SIGMOID, uf_match_sigmoid_net_copy,
     uf_lower_delta_net, "sigmoid+gated_delta_net+cpy", 0},
    {F(GDN_BETA_SIGMOID), UF_OP_SIGMOID, uf_match_sigmoid_net, uf_lower_delta_net,
     "sigmoid+gated_delta_net", 0},
    {F(GDN_STATE_COPY), UF_OP_GATED_DELTA_NET, uf_match_net_copy, uf_lower_delta_net,
     "gated_delta_net+cpy", 0},
    {F(MULTI_ADD), UF_OP_ADD, uf_match_add_chain, uf_lower_add_chain, NULL, ALL_INPUTS},
    {F(RMS_NORM_MUL_ADD), UF_OP_RMS_NORM, uf_match_norm_mul_add, uf_lower_norm, "rms_norm+mul+add",
     ALL_INPUTS},
    {F(RMS_NORM_MUL), UF_OP_RMS_NORM, uf_match_norm_mul, uf_lower_norm, "rms_norm+mul", ALL_INPUTS},
    {F(MUL_MAT_ADD), UF_OP_MUL_MAT, uf_match_mul_mat_add, uf_lower_mul_mat, "mul_mat+add", 1U << 2},
};

static const struct {
    const char *name, *ops;
} switches[] = {
#define X(name, ops) {#name, ops},
    UF_FUSION_SWITCHES(X)
#undef X
};

const char *uf_builtin_fusion_name(uf_builtin_fusion fusion)
{
    return switches[fusion].ops;
}

static int folded(char c)
{
    return c == '+' || c == '-' ? '_' : toupper((unsigned char)c);
}

static bool same_name(const char *given, size_t length, const char *name)
{
    for (size_t i = 0; i < length; i++)
        if (folded(given[i]) != folded(name[i]))
            return false;
    return !name[length];
}

static bool parse_list(const char *list, uint32_t *mask, uf_error *error)
{
    static const char separators[] = ", ";
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        size_t length = strcspn(list, separators);
        // The view in this fusion may be left out of its name.
        uint32_t found = same_name(list, length, "MUL+MUL_MAT") ? F(SIGNED_HADAMARD) : 0;
        for (int i = 0; i < UF_FUSION_COUNT; i++)
            if (same_name(list, length, switches[i].name) ||
                same_name(list, length, switches[i].ops) || same_name(list, length, "all"))
                found |= 1U << i;
#define X(name, ops) ops ", "
        if (!found)
            return uf_fail(error, UF_BAD_INPUT,
                           "no fusion is named '%.*s'; the names are %sand all", (int)length, list,
                           UF_FUSION_SWITCHES(X));
#undef X
        *mask |= found;
        list += length;
    }
    return true;
}

bool uf_builtin_fusions_parse(const char *const *lists, uint32_t *mask, uf_error *error)
{
    for (; lists && *lists; lists++)
        if (!parse_list(*lists, mask, error))
            return false;
    return true;
}

static const char *kernel_of(const rule *own, int node_count)
{
    static const char longest[] = "add+add+add+add+add+add+add+add";
    _Static_assert(sizeof longest == CHAIN_ADDS * sizeof "add", "a word per ADD");
    return own->kernel ? own->kernel : longest + (size_t)(CHAIN_ADDS - node_count) * sizeof "add";
}

void uf_fused_kernel_names(const char ***names)
{
    for (const rule *own = rules; own < rules + UF_COUNT(rules); own++)
        for (int count = own->kernel ? CHAIN_ADDS : 2; count <= CHAIN_ADDS; count++)
            arrput(*names, kernel_of(own, count));
}

static bool overlap(const uf_tensor *a, const uf_tensor *b)
{
    return a && b && uf_ranges_meet(uf_tensor_range(a), uf_tensor_range(b));
}

// The allocator may put a group's result on an input that only the group's first nodes need, be it
// a leaf or not. Gives the tensor that the kernel would overwrite too early, or NULL.
static const uf_tensor *overlap_guard(const uf_operation *operation, uint32_t in_place)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        const uf_tensor *in = operation->in[slot];
        if (overlap(in, operation->cache) ||
            (overlap(in, operation->out) &&
             !(in_place >> slot & 1 && uf_tensors_coincide(in, operation->out))))
            return in;
    }
    return overlap(operation->out, operation->cache) ? operation->cache : NULL;
}

static uf_decision decision_for(const rule *own, const uf_fusion_match *candidate)
{
    uf_decision decision = {.fusions = own->fusions, .node_count = candidate->node_count};
    memcpy(decision.nodes, candidate->nodes, sizeof decision.nodes);
    decision.launch = uf_lower_whole(candidate->fusion_options->device, &candidate->operation,
                                     own->lower, kernel_of(own, candidate->node_count));
    return decision;
}

static uf_rejection rejection_for(const rule *own, const uf_fusion_match *candidate,
                                  const uf_launch *launch)
{
    uf_rejection rejection = {own->fusions, candidate->nodes[0],
                              candidate->nodes[candidate->node_count - 1], candidate->hazard,
                              candidate->blocker};
    if (rejection.reason)
        return rejection;
    rejection.blocker = overlap_guard(&candidate->operation, own->in_place);
    rejection.reason = rejection.blocker ? "the result overlaps" : launch->unsupported;
    return rejection;
}

uf_decision uf_decide(const uf_fusion_options *fusion_options, const uf_slice *slice, int32_t node,
                      uf_rejection *rejection)
{
    *rejection = (uf_rejection){0};
    for (const rule *own = rules; own < rules + UF_COUNT(rules); own++) {
        if (own->first != slice->graph->tensors[node].op || own->fusions & fusion_options->disabled)
            continue;
        uf_fusion_match candidate = {.fusion_options = fusion_options,
                                     .graph = slice->graph,
                                     .end = slice->first + slice->count,
                                     .nodes = {node},
                                     .node_count = 1,
                                     .operation = uf_operation_of(slice->graph, node)};
        if (!own->match(&candidate))
            continue;
        uf_decision decision = decision_for(own, &candidate);
        uf_rejection against = rejection_for(own, &candidate, &decision.launch);
        if (!against.reason) {
            rejection->fusions &= ~own->fusions;
            return decision;
        }
        *rejection = against;
    }
    return (uf_decision){.nodes = {node}, .node_count = 1};
}
