#include "core/attribution/parts.h"
#include "core/backends/kernels.h"
#include "core/base/containers.h"

#include <string.h>

// ggml tests only whether a switch is present.
static bool is_set(const uf_catalog *catalog, const char *name)
{
    size_t length = strlen(name);
    for (uint32_t i = 0; i < catalog->header.switch_count; i++) {
        const char *entry = catalog->header.switches[i];
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return true;
    }
    return false;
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

static bool has_kernel_for(const uf_catalog *catalog, const uf_graph *graph, const uf_site *site)
{
    for (uint32_t i = 0; i < catalog->pipeline_count; i++) {
        uf_kernel kernel = uf_kernel_describe(catalog->pipelines[i].name);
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

static bool is_ggml_since(const uf_catalog *catalog, const char *version)
{
    return strcmp(catalog->build.name, "ggml") == 0 && *version &&
           version_number(catalog->build.version) >= version_number(version);
}

// A build's version is only a lower bound, so a kernel that it made counts too.
static bool could_fuse(const uf_catalog *catalog, const uf_graph *graph, const uf_site *site)
{
    if (strcmp(site->name, "MULTI_ADD") == 0 && is_set(catalog, "GGML_VK_DISABLE_MULTI_ADD"))
        return false;
    if (is_ggml_since(catalog, site->since))
        return true;
    if (strcmp(catalog->build.name, "unfuse builtin") == 0 && !*site->since)
        return true;
    return has_kernel_for(catalog, graph, site);
}

static const uf_device *device_of(const uf_catalog *catalog, const uf_command *dispatch)
{
    const uf_pipeline *pipeline = uf_find_pipeline(catalog, dispatch->pipeline);
    return pipeline ? uf_find_device(catalog, pipeline->device) : NULL;
}

static uf_range common_bytes(const uf_tensor *a, const uf_tensor *b)
{
    uint64_t start = UF_MAX(a->offset, b->offset);
    uint64_t end = UF_MIN(a->offset + uf_span(a), b->offset + uf_span(b));
    return (uf_range){a->buffer, start, end - start};
}

// The guard tries no shorter pattern. If one fired, it is likelier that the device lacks the
// kernel. A build that may be too old for a pattern has gone on to the shorter ones.
static bool is_blocked(const uf_catalog *catalog, const uf_step *step, const uf_group *group,
                       int32_t end, uf_blocked *blocked)
{
    const uf_graph *graph = step->graph;
    const uf_device *device = device_of(catalog, &step->commands[group->main_command]);
    bool guards_leaves = strcmp(catalog->build.name, "ggml") != 0;
    uf_site site;
    int32_t output, source;
    for (;; end = site.first + site.count - 1) {
        if (!uf_site_at(graph, group->nodes[0], end, device, &site) ||
            site.count <= group->node_count)
            return false;
        // Later guards block even an overlap that the kernel could bear.
        site.loads_first &= !is_ggml_since(catalog, "0.29.0");
        if (uf_site_overlap(graph, &site, guards_leaves, &output, &source) &&
            (group->fused ? has_kernel_for : could_fuse)(catalog, graph, &site))
            break;
        if (is_ggml_since(catalog, site.since))
            return false;
    }
    *blocked = (uf_blocked){
        site.name, site.first, site.count,
        output,    source,     common_bytes(&graph->tensors[output], &graph->tensors[source])};
    return true;
}

void uf_find_blocked(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                     uf_attribution *attribution)
{
    if (is_set(catalog, "GGML_VK_DISABLE_FUSION"))
        return;
    uf_blocked *found = NULL;
    for (int32_t i = 0; i < step->event_count; i++) {
        const uf_event *split = &step->events[i];
        int32_t end = split->kind == UF_EVENT_SPLIT ? split->first + split->count : split->first;
        for (int32_t node = split->first; node < end; node++) {
            int32_t group = attribution->group_of[node];
            uf_blocked blocked;
            if (group != UF_NO_GROUP && attribution->groups[group].nodes[0] == node &&
                is_blocked(catalog, step, &attribution->groups[group], end, &blocked))
                arrput(found, blocked);
        }
    }
    attribution->blocked_count = (int32_t)arrlen(found);
    if (found)
        attribution->blocked = uf_arena_copy(arena, found, arrlenu(found) * sizeof *found);
    arrfree(found);
}
