#include "core/backends/profile.h"

#include <stdlib.h>
#include <string.h>

// The pattern's length if its ops stand at `first`, else 0.
static int32_t match_ops(const uf_fusion_rule *p, const uf_graph *graph, int32_t first, int32_t end)
{
    int32_t count = 0;
    for (; p->ops[count] != UF_OP_NONE; count++)
        if (first + count >= end || graph->tensors[first + count].op != p->ops[count])
            return 0;
    return count;
}

static uf_site make_site(const uf_fusion_rule *p, const uf_graph *graph, int32_t first,
                         int32_t count)
{
    uf_site site = {.rule = p, .first = first, .count = count};
    if (p->linkage == UF_LINK_ROUTER) {
        int32_t ids = count - 1;
        while (p->ops[ids] != UF_OP_VIEW)
            ids--;
        site.outputs[site.output_count++] = first + ids;
        site.loads_first = uf_rows(&graph->tensors[first]) == 1;
    }
    if (p->linkage == UF_LINK_HALVES || p->linkage == UF_LINK_STATE)
        site.outputs[site.output_count++] =
            p->linkage == UF_LINK_STATE ? first : first + count / 2 - 1;
    site.outputs[site.output_count++] = first + count - 1;
    return site;
}

static bool is_inside(const uf_site *site, int32_t tensor)
{
    return tensor >= site->first && tensor < site->first + site->count;
}

// A cast counts as a use of itself.
static int32_t uses_inside(const uf_graph *graph, const uf_site *site, int32_t tensor)
{
    int32_t uses = 0;
    for (int32_t reader = tensor; is_inside(site, reader); reader++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            uses += graph->tensors[reader].src[slot] == tensor;
    return uses;
}

static bool views_constant(const uf_graph *graph, const uf_tensor *node)
{
    const uf_tensor *root = &graph->tensors[node->root];
    return !uf_does_work(node) && root->op == UF_OP_NONE && !(root->flags & UF_FLAG_INPUT);
}

static uf_limit failed_link(const uf_graph *graph, const uf_site *site)
{
    bool chain = site->rule->linkage == UF_LINK_CHAIN;
    for (int32_t i = site->first; is_inside(site, i); i++) {
        const uf_tensor *node = &graph->tensors[i];
        UF_NEEDS(node->flags & UF_FLAG_COMPUTE, OPERAND, NULL,
                 "nodes that are all marked to be computed");
        // The views between a state and its copy may be of anything.
        if (site->rule->linkage == UF_LINK_STATE) {
            UF_NEEDS(uf_is_view(node) || !(node->flags & UF_FLAG_OUTPUT), OUTPUT_FLAG, node, NULL);
            continue;
        }
        if (i == site->outputs[0] || i == site->outputs[site->output_count - 1])
            continue;
        int32_t inside = uses_inside(graph, site, i);
        UF_NEEDS(!(node->flags & UF_FLAG_OUTPUT), OUTPUT_FLAG, node, NULL);
        UF_NEEDS(node->uses <= (chain ? 1 : inside), SECOND_USER, node, NULL);
        UF_NEEDS(node->uses > 0 && node->uses == inside, USE_COUNT, node, NULL);
        UF_NEEDS(node->root == UF_NO_TENSOR ||
                     (!chain && (is_inside(site, node->root) || views_constant(graph, node))),
                 IN_PLACE, node, NULL);
        UF_NEEDS(!chain || node[1].src[0] == i || node[1].src[1] == i, OPERAND, NULL,
                 "each result as the first or second operand of the next node");
        UF_NEEDS(!chain || uf_same_shape(node, node + 1), SIZE, node + 1, "results of one shape");
    }
    return UF_WITHIN_LIMITS;
}

uf_limit uf_failed_link(const uf_fusion_rule *rule, const uf_fusion_nodes *nodes)
{
    uf_site site = make_site(rule, nodes->graph, nodes->first, nodes->count);
    return failed_link(nodes->graph, &site);
}

static bool scale_follows(const uf_fusion_rule *p, const uf_graph *graph, int32_t node, int32_t end)
{
    return p->linkage == UF_LINK_ROUTER && node < end && graph->tensors[node].op == UF_OP_SCALE;
}

bool uf_site_at(const uf_backend_profile *profile, const uf_graph *graph, int32_t first,
                int32_t end, const uf_device *device, uf_site *site)
{
    for (const uf_fusion_rule *p = profile->fusions; p && p->name; p++) {
        uf_fusion_nodes r = {graph, &graph->tensors[first], first, match_ops(p, graph, first, end),
                             device};
        if (r.count == 0)
            continue;
        *site = make_site(p, graph, first, r.count);
        if (failed_link(graph, site).kind || p->failed_limit(&r).kind)
            continue;
        if (scale_follows(p, graph, first + r.count, end) && p->ops[0] != UF_OP_ARGSORT) {
            uf_site longer = make_site(p, graph, first, r.count + 1);
            if (!failed_link(graph, &longer).kind)
                *site = longer;
        }
        return true;
    }
    return false;
}

bool uf_site_of(const uf_backend_profile *profile, const uf_graph *graph, int32_t first,
                int32_t count, uf_site *site)
{
    int32_t end = first + count;
    if (end > graph->node_count)
        return false;
    for (const uf_fusion_rule *p = profile->fusions; p && p->name; p++) {
        int32_t length = match_ops(p, graph, first, end);
        if (length && length + scale_follows(p, graph, first + length, end) == count) {
            *site = make_site(p, graph, first, count);
            return true;
        }
    }
    return false;
}

static bool source_meets(const uf_graph *graph, const uf_site *site, int32_t k, int slot,
                         int32_t output, bool leaves)
{
    const uf_tensor *node = &graph->tensors[site->first + k];
    const uf_tensor *from = uf_source(graph, node, slot);
    if (!from || is_inside(site, node->src[slot]))
        return false;
    // SET_ROWS names its target as a source, and only ggml's guard takes that for a read.
    if (leaves ? node->op == UF_OP_SET_ROWS && slot == 2 : from->op == UF_OP_NONE)
        return false;
    uf_range read = uf_tensor_range(from), written = uf_tensor_range(&graph->tensors[output]);
    bool coincide = read.offset == written.offset && read.size == written.size;
    return read.buffer && uf_ranges_meet(read, written) &&
           !(coincide && (site->rule->may_coincide >> k & 1));
}

static uint64_t version_number(const char *text)
{
    uint64_t number = 0;
    for (int part = 0; part < 3; part++) {
        char *end;
        number = number << 16 | (strtoul(text, &end, 10) & 0xffff);
        text = end + (*end == '.');
    }
    return number;
}

bool uf_is_ggml_since(const uf_build *build, const char *version)
{
    return strcmp(build->name, "ggml") == 0 && version && *version &&
           version_number(build->version) >= version_number(version);
}

bool uf_guard_blocks(const uf_backend_profile *profile, const uf_build *build,
                     const uf_graph *graph, const uf_site *site, int32_t *output, int32_t *source)
{
    if (site->rule->unguarded ||
        (site->loads_first && !uf_is_ggml_since(build, profile->strict_guard_since)))
        return false;
    bool leaves = strcmp(build->name, "ggml") != 0; // ggml's guard ignores them
    if (profile->unguarded_before && !leaves && !uf_is_ggml_since(build, profile->unguarded_before))
        return false;
    for (int32_t i = site->output_count - 1; i >= 0; i--)
        for (int32_t k = 0; k < site->count; k++)
            for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
                if (source_meets(graph, site, k, slot, site->outputs[i], leaves)) {
                    *output = site->outputs[i];
                    *source = graph->tensors[site->first + k].src[slot];
                    return true;
                }
    return false;
}
