#include "core/attribution/bindings.h"

typedef struct search {
    const uf_graph *graph;
    uf_range range;
    uint64_t alignment;
} search;

// Of the tensors that start at a binding, the one that ends nearest to its end.
static int32_t closer(const search *s, int32_t best, int32_t index)
{
    uf_range own = uf_tensor_range(&s->graph->tensors[index]);
    if (own.buffer != s->range.buffer || own.offset - s->range.offset >= s->alignment)
        return best;
    return best == UF_NO_TENSOR || own.offset + own.size == s->range.offset + s->range.size ? index
                                                                                            : best;
}

static const char *name_of(uf_arena *arena, const uf_graph *graph, int32_t index)
{
    if (index == UF_NO_TENSOR)
        return "";
    if (*graph->tensors[index].name)
        return uf_arena_printf(arena, "'%s'", graph->tensors[index].name);
    return uf_arena_printf(arena, "%s %d", index < graph->node_count ? "node" : "leaf", index);
}

const char *uf_bound_names(uf_arena *arena, const uf_step *step, const uf_attribution *attribution,
                           int32_t command, const uf_command_accesses *accesses, uint32_t slot)
{
    const uf_served *served = &attribution->served[command];
    const uf_command_access *access = &accesses->slots[slot];
    if (access->scratch || !(access->reads || access->writes))
        return "";
    if (served->role == UF_ROLE_TRANSFER && served->event >= 0 && *step->events[served->event].name)
        return uf_arena_printf(arena, "'%s'", step->events[served->event].name);
    if (served->group == UF_NO_GROUP)
        return "";
    const uf_group *group = &attribution->groups[served->group];
    search s = {step->graph, access->range, accesses->alignment};
    int32_t source = UF_NO_TENSOR, result = UF_NO_TENSOR;
    for (int32_t k = 0; k < group->output_count; k++)
        result = closer(&s, result, group->outputs[k]);
    for (int32_t k = 0; k < group->node_count && access->reads; k++) {
        const uf_tensor *node = &s.graph->tensors[group->nodes[k]];
        for (int i = 0; i < UF_MAX_SOURCES && uf_does_work(node); i++) {
            if (node->src[i] == UF_NO_TENSOR || !uf_reads_source(node, i))
                continue;
            int32_t origin = uf_behind_views(s.graph, node->src[i]);
            if (origin >= s.graph->node_count || attribution->group_of[origin] != served->group)
                source = closer(&s, source, node->src[i]);
        }
    }
    if (source != UF_NO_TENSOR && !access->writes)
        result = UF_NO_TENSOR;
    return uf_arena_printf(arena, "%s%s%s", name_of(arena, s.graph, source),
                           source != UF_NO_TENSOR && result != UF_NO_TENSOR ? ", " : "",
                           name_of(arena, s.graph, result));
}
