#include "replay/tools/diff/dispatches.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "replay/tools/bisect/observed.h"

#include <string.h>

static ptrdiff_t index_of(uf_arena *arena, struct uf_named_pair **pairs, const char *name)
{
    if (shgeti(*pairs, name) < 0)
        shputs(*pairs, ((struct uf_named_pair){.key = uf_arena_text(arena, name)}));
    return shgeti(*pairs, name);
}

static void add_kernel(uf_dispatch_counts *c, int side, const uf_pipeline *pipeline)
{
    uint64_t identity =
        uf_hash_more(uf_pipeline_identity(pipeline), pipeline->name, strlen(pipeline->name));
    if (hmgeti(c->pipelines[side], identity) >= 0)
        return;
    hmput(c->pipelines[side], identity, true);
    ptrdiff_t at = index_of(&c->arena, &c->kernels, *pipeline->name ? pipeline->name : "(unnamed)");
    c->kernels[at].value[side] += identity;
}

void uf_count_dispatches(uf_dispatch_counts *c, int side, const uf_catalog *catalog,
                         const uf_step *step)
{
    struct uf_counted_step fresh = {uf_step_key(step), 1, NULL};
    struct uf_counted_step *known = hmgetp_null(c->steps[side], fresh.key);
    if (known) {
        known->repeats++;
        return;
    }
    uf_arena arena = {0};
    const uf_attribution *attribution = uf_attribute(&arena, catalog, step);
    for (int32_t i = 0; i < attribution->group_count; i++)
        if (attribution->groups[i].fused)
            arrput(fresh.sites,
                   index_of(&c->arena, &c->fusions,
                            uf_group_ops(&arena, step->graph, &attribution->groups[i])));
    for (int32_t i = 0; i < step->command_count; i++)
        if (attribution->kernels[i])
            add_kernel(c, side, attribution->kernels[i]->pipeline);
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        const uf_backend *backend = uf_find_backend(catalog, event->backend);
        c->unobserved[side] |=
            event->kind == UF_EVENT_SPLIT && backend && !backend->observed && !backend->host;
    }
    hmputs(c->steps[side], fresh);
    uf_arena_free(&arena);
}

static void add_up_sites(uf_dispatch_counts *c, int side)
{
    for (size_t i = 0; i < hmlenu(c->steps[side]); i++) {
        struct uf_counted_step *step = &c->steps[side][i];
        for (size_t k = 0; k < arrlenu(step->sites); k++)
            c->fusions[step->sites[k]].value[side] += step->repeats;
    }
}

void uf_list_dispatch_changes(uf_dispatch_counts *c, uf_diff *diff)
{
    uf_arena *arena = &diff->report.arena;
    for (int side = 0; side < 2; side++) {
        add_up_sites(c, side);
        if (c->unobserved[side] || (!hmlenu(c->pipelines[side]) && hmlenu(c->pipelines[!side])))
            uf_report_note(&diff->report,
                           "%c ran on a backend whose kernels and fusions are not recorded",
                           'A' + side);
    }
    for (size_t i = 0; i < shlenu(c->fusions); i++) {
        const uint64_t *sites = c->fusions[i].value;
        if (sites[0] != sites[1])
            arrput(diff->fusions, ((uf_fusion_change){uf_arena_text(arena, c->fusions[i].key),
                                                      {sites[0], sites[1]}}));
    }
    for (size_t i = 0; i < shlenu(c->kernels); i++) {
        const uint64_t *sums = c->kernels[i].value;
        uf_kernel_change_kind kind = !sums[1]   ? UF_KERNEL_REMOVED
                                     : !sums[0] ? UF_KERNEL_ADDED
                                                : UF_KERNEL_CHANGED;
        if (sums[0] != sums[1])
            arrput(diff->kernels,
                   ((uf_kernel_change){uf_arena_text(arena, c->kernels[i].key), kind}));
    }
}

void uf_dispatch_counts_free(uf_dispatch_counts *c)
{
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < hmlenu(c->steps[side]); i++)
            arrfree(c->steps[side][i].sites);
        hmfree(c->steps[side]);
        hmfree(c->pipelines[side]);
    }
    shfree(c->fusions);
    shfree(c->kernels);
    uf_arena_free(&c->arena);
}
