// Notes on what the other checks could not see, and so neither blame nor pass.
#include "core/base/text.h"
#include "core/check/context.h"
#include "core/memory/aliasing.h"

#include <inttypes.h>
#include <string.h>

static void note_unknown_ops(uf_check_context *q)
{
    for (int32_t node = 0; node < q->graph->node_count; node++) {
        const uf_tensor *tensor = &q->graph->tensors[node];
        if (tensor->op == UF_OP_UNKNOWN && uf_does_work(tensor))
            uf_remark(q, "op", tensor->op_name,
                      "op %s is unknown, which lowers confidence: it is taken to read all of its "
                      "sources and write all of its result",
                      tensor->op_name);
    }
}

static void note_commands(uf_check_context *q)
{
    const uf_memory *memory = q->memory;
    for (int32_t c = 0; c < memory->step->command_count; c++) {
        const char *name = uf_kernel_name(memory, c);
        if (memory->kernels[c] && !memory->kernels[c]->known)
            uf_remark(q, "kernel", name,
                      "%s is unknown, which lowers confidence: what it does is inferred from its "
                      "bindings alone",
                      *name ? uf_say(q, "kernel %s", name) : "a kernel without a name");
    }
    int32_t count = memory->attribution->unattributed;
    if (count)
        uf_remark(q, "unattributed", "",
                  "%d command%s of graph %" PRIu64
                  " fit%s no node, which lowers confidence: what a "
                  "dispatch touches is not checked unless it is explained",
                  count, uf_plural((uint64_t)count), q->step->number, count == 1 ? "s" : "");
}

static bool find_harm(const uf_graph *graph, const uf_site *site, int32_t *output, int32_t *source)
{
    int32_t nodes[UF_MAX_FUSED] = {0}, count = UF_MIN(site->count, (int32_t)UF_MAX_FUSED);
    for (int32_t k = 0; k < count; k++)
        nodes[k] = site->first + k;
    const uf_tensor *last = &graph->tensors[site->first + count - 1];
    uf_fused kernel = {graph, nodes, count, last->op == UF_OP_MUL_MAT && last->params[1]};
    for (int32_t i = 0; i < site->output_count * count * UF_MAX_SOURCES; i++) {
        int32_t node = nodes[i / UF_MAX_SOURCES % count], slot = i % UF_MAX_SOURCES;
        *output = site->outputs[i / UF_MAX_SOURCES / count];
        *source = graph->tensors[node].src[slot];
        if (*source == UF_NO_TENSOR || !uf_reads_source(&graph->tensors[node], slot))
            continue;
        int32_t producer = uf_behind_views(graph, *source);
        if ((producer < site->first || producer > node) &&
            uf_tensors_meet(&graph->tensors[*source], &graph->tensors[*output]) &&
            uf_judge_aliasing(&kernel, node, slot, *output) == UF_ALIAS_HARMFUL)
            return true;
    }
    return false;
}

// A build from before the site's pattern may fuse a shorter one; that then replaces the site.
static bool find_harm_in_any_build(const uf_graph *graph, uf_site *site, int32_t *output,
                                   int32_t *source)
{
    for (uf_site tried = *site;;) {
        bool counts = tried.count == site->count || strcmp(tried.since, site->since) != 0;
        if (counts && find_harm(graph, &tried, output, source)) {
            *site = tried;
            return true;
        }
        if (!uf_site_at(graph, tried.first, tried.first + tried.count - 1, NULL, &tried))
            return false;
    }
}

static void note_unsafe_sites(uf_check_context *q, const uf_event *split, const uf_backend *backend)
{
    int32_t end = split->first + split->count, output, source;
    for (int32_t node = split->first; node < end && (q->budget -= 16) >= 0; node++) {
        uf_site site;
        if (!uf_site_at(q->graph, node, end, NULL, &site))
            continue;
        node += site.count - 1;
        if (!find_harm_in_any_build(q->graph, &site, &output, &source))
            continue;
        uf_footprint a = uf_footprint_of(&q->graph->tensors[output]);
        uf_footprint b = uf_footprint_of(&q->graph->tensors[source]);
        uf_remark(q, backend->name, site.name,
                  "%s would be unsafe if %s fused it, first at nodes %d to %d of graph %" PRIu64
                  ": its output %s overlaps %s at %s",
                  site.name, backend->name, site.first, site.first + site.count - 1,
                  q->step->number, uf_say_tensor(q, q->graph, output),
                  uf_say_tensor(q, q->graph, source),
                  uf_say_bytes(q, uf_share(&q->budget, &a, &b)));
    }
}

// Most graphs start with a lookup on the host, where there is nothing to fuse.
static bool has_work_to_fuse(uf_check_context *q, const uf_event *split)
{
    int working = 0;
    for (int32_t k = 0; k < split->count && working < 2 && --q->budget >= 0; k++)
        working += uf_does_work(&q->graph->tensors[split->first + k]);
    return working == 2;
}

static void note_unobserved(uf_check_context *q)
{
    for (int32_t e = 0; e < q->step->event_count; e++) {
        const uf_event *split = &q->step->events[e];
        const uf_backend *backend = uf_find_backend(q->memory->catalog, split->backend);
        if (split->kind != UF_EVENT_SPLIT || !backend || backend->observed ||
            !has_work_to_fuse(q, split))
            continue;
        uf_remark(q, "unobserved", backend->name,
                  "what %s fuses is not observed, so only the order and layout of its nodes are "
                  "checked",
                  backend->name);
        note_unsafe_sites(q, split, backend);
    }
}

void uf_check_confidence(uf_check_context *q)
{
    if (!q->first_sight)
        return;
    bool failed = false;
    for (int32_t e = 0; e < q->step->event_count; e++)
        failed |= q->step->events[e].failed;
    if (!q->step->finished || failed)
        uf_remark(q, "unfinished", "",
                  "graph %" PRIu64 " %s, so nodes without a command are not blamed there",
                  q->step->number, failed ? "reported an error" : "did not finish");
    note_unknown_ops(q);
    note_commands(q);
    note_unobserved(q);
}
