// Finds the known fusions that did not fire because the overlap guard cancelled them.
#include "core/attribution/parts.h"
#include "core/base/containers.h"

#include <string.h>

static bool is_set(const uf_backend_profile *profile, const uf_catalog *catalog, const char *name)
{
    for (uint32_t i = 0; name && i < catalog->header.switch_count; i++) {
        const char *setting = catalog->header.switches[i], *value = strchr(setting, '=');
        if (uf_same_switch(setting, name))
            return !uf_is_ggml_since(&catalog->build, profile->zero_is_off_since) ||
                   (value && strtol(value + 1, NULL, 10));
    }
    return false;
}

const char *uf_switch_against(const uf_backend_profile *profile, const uf_catalog *catalog,
                              const uf_fusion_rule *rule)
{
    for (const uf_switch *known = profile->switches; known && known->name; known++)
        if (known->role == UF_SWITCH_UNFUSES && is_set(profile, catalog, known->name))
            return known->name;
    return rule && is_set(profile, catalog, rule->disabled_by) ? rule->disabled_by : NULL;
}

bool uf_has_kernel_for(const uf_backend_profile *profile, const uf_catalog *catalog,
                       const uf_graph *graph, const uf_site *site)
{
    for (uint32_t i = 0; i < catalog->pipeline_count; i++) {
        uf_kernel kernel = uf_kernel_describe(profile, catalog->pipelines[i].name);
        int32_t done = 0, k = 0;
        for (; k < site->count; k++) {
            const uf_tensor *node = &graph->tensors[site->first + k];
            if (uf_does_work(node) && (done == kernel.op_count || kernel.ops[done++] != node->op))
                break;
        }
        if (k == site->count && done == kernel.op_count)
            return true;
    }
    return false;
}

// A build's version is only a lower bound, so a kernel that it made counts too.
static bool could_fuse(const uf_backend_profile *profile, const uf_catalog *catalog,
                       const uf_graph *graph, const uf_site *site)
{
    const uf_fusion_rule *rule = site->rule;
    return !uf_switch_against(profile, catalog, rule) &&
           (uf_is_ggml_since(&catalog->build, rule->since) ||
            (!*rule->since && profile->has_unreleased_fusions) ||
            uf_has_kernel_for(profile, catalog, graph, site));
}

static uf_range common_bytes(const uf_tensor *a, const uf_tensor *b)
{
    uint64_t start = UF_MAX(a->offset, b->offset);
    uint64_t end = UF_MIN(a->offset + uf_span(a), b->offset + uf_span(b));
    return (uf_range){a->buffer, start, end - start};
}

// Vulkan's guard tries no shorter pattern. If one fired, it is likelier that the device lacks the
// kernel. A build that may be too old for a pattern has gone on to the shorter ones.
static bool is_blocked(const uf_catalog *catalog, const uf_step *step, const uf_group *group,
                       const uf_kernel *kernel, int32_t end, uf_blocked *blocked)
{
    const uf_graph *graph = step->graph;
    const uf_backend_profile *profile = kernel->profile;
    const uf_device *device = uf_find_device(catalog, kernel->pipeline->device);
    uf_site site;
    int32_t output, source;
    for (;; end = site.first + site.count - 1) {
        if (!uf_site_at(profile, graph, group->nodes[0], end, device, &site) ||
            site.count <= group->node_count)
            return false;
        if (uf_guard_blocks(profile, &catalog->build, graph, &site, &output, &source) &&
            (group->fused && !profile->guard_falls_back ? uf_has_kernel_for : could_fuse)(
                profile, catalog, graph, &site))
            break;
        if (uf_is_ggml_since(&catalog->build, site.rule->since))
            return false;
    }
    *blocked = (uf_blocked){
        site.rule->name, site.first,
        site.count,      output,
        source,          common_bytes(&graph->tensors[output], &graph->tensors[source])};
    return true;
}

void uf_find_blocked(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                     uf_attribution *attribution)
{
    uf_blocked *found = NULL;
    for (int32_t i = 0; i < step->event_count; i++) {
        const uf_event *split = &step->events[i];
        if (split->kind != UF_EVENT_SPLIT ||
            uf_switch_against(uf_profile_of_backend(catalog, split->backend), catalog, NULL))
            continue;
        for (int32_t node = split->first, end = node + split->count; node < end; node++) {
            if (attribution->group_of[node] == UF_NO_GROUP)
                continue;
            const uf_group *group = &attribution->groups[attribution->group_of[node]];
            uf_blocked blocked;
            if (group->nodes[0] == node &&
                is_blocked(catalog, step, group, attribution->kernels[group->main_command], end,
                           &blocked))
                arrput(found, blocked);
        }
    }
    attribution->blocked_count = (int32_t)arrlen(found);
    if (found)
        attribution->blocked = uf_arena_copy(arena, found, arrlenu(found) * sizeof *found);
    arrfree(found);
}
